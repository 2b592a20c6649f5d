// The object of a spec's `embed` field. The assembler copies the files in, so their size costs the
// compiler nothing.
#include <fmt/format.h>

#include "base/path.hpp"
#include "plan/units.hpp"

namespace kjit {
namespace {

constexpr const char* kEmbeddedSource = "kjit_embedded.c";

/// A zero follows the bytes, so that text such as PTX can be used as a C string.
constexpr const char* kEmbeddedFile = R"(__asm__(".pushsection .rodata.kjit_embedded, \"a\"\n"
        ".globl {0}, {0}_size\n"
        ".type {0}, %object\n"
        ".type {0}_size, %object\n"
        ".balign 256\n"
        "{0}: .incbin \"{1}\"\n"
        "1: .byte 0\n"
        ".size {0}, . - {0}\n"
        ".balign 8\n"
        "{0}_size: .quad 1b - {0}\n"
        ".size {0}_size, 8\n"
        ".popsection\n");
)";

}  // namespace

Action ActionMaker::embed(const Module& module) {
  const Variant& variant = module.variant;
  Action action = start_action(module, Action::Kind::compile, "embedded files", "embed");
  // Nothing is gained by preprocessing first.
  action.plain = true;
  std::string source;
  for (const auto& [symbol, file] : variant.embedded) {
    const auto digest = disk_.digest(file);
    if (!digest) {
      throw Error(Fault::usage, fmt::format("{}: cannot read {} to embed it", variant.name, file));
    }
    if (variant.embedded.contains(symbol + "_size")) {
      throw Error(Fault::usage, fmt::format("{0}: 'embed' names {1}_size, which is the size of {1}",
                                            variant.name, symbol));
    }
    const std::string logical = action.roots.add("file", file);
    add_once(action.known, Fact{Fact::Is::content, logical, *digest});
    // The digest keeps a launcher's cache, which sees only this text, from giving older bytes.
    source += fmt::format("__asm__(\"/* {} */\");\n", digest->hex());
    source += fmt::format(kEmbeddedFile, symbol, logical);
  }
  Key& key = action.goals[0].key;
  for (const auto& fact : action.known) {
    key.add("file " + fact.path, fact.digest.hex());
  }
  key.add("symbols to embed", hash(source).hex());
  action.unit.language = Language::c;
  action.unit.sources = {path::join(kGeneratedRoot, kEmbeddedSource)};
  action.known.push_back({Fact::Is::content, action.unit.sources[0], hash(source)});
  action.roots.items.push_back({std::string(kGeneratedRoot), "/generated"});
  action.tree = std::make_shared<const Tree>(Tree{{{kEmbeddedSource, source}}});
  return action;
}

}  // namespace kjit
