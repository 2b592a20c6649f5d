#include "build/precompiled.hpp"

#include "base/lock.hpp"
#include "base/record.hpp"
#include "toolchain/directives.hpp"
#include "toolchain/fingerprint.hpp"

namespace kjit {
namespace {

/// Below this size of preprocessed text, parsing is quicker than the bother.
constexpr std::size_t kSmallestWorthIt = 400'000;

struct Made {
  bool usable = false;
  Facts facts;
  KJIT_FIELDS(usable, facts)
};

bool has_word(std::string_view text, std::string_view word) {
  for (auto at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if ((at == 0 || !is_word(text[at - 1])) &&
        (at + word.size() == text.size() || !is_word(text[at + word.size()]))) {
      return true;
    }
  }
  return false;
}

/// Whether a header could look at the macro. Comments do not count, where they can be told.
bool uses_macro(std::string_view text, std::string_view name) {
  return has_word(text, name) && (contains(text, "R\"") || contains(text, "\\\"") ||
                                  contains(text, "'\"'") || has_word(code_of(text), name));
}

Made make(const Order& order, const Strings& directives, Workspace& workspace,
          std::int64_t start_ns) {
  const Prefix& prefix = order.action.prefix;
  Unit unit = order.action.unit;
  unit.sources = {std::string(kPrefixHeader)};
  unit.macros = prefix.macros;
  unit.kernels.clear();
  Recorder recorder(order.action.roots, {}, {}, start_ns);
  const auto compilation = start_compilation(order.toolchain, unit, workspace);
  const std::string header = join(directives, "\n") + "\n";

  // The unit will run these directives a second time, which must add and change nothing.
  workspace.write(kPrefixHeader, header + header);
  const auto twice = fingerprint(compilation->preprocess({{}}), unit, true);
  workspace.write(kPrefixHeader, header);
  const Strings passes = compilation->preprocess({{}});
  const auto once = fingerprint(passes, unit, true);
  if (passes[0].size() < kSmallestWorthIt || !once || !twice || once->text != twice->text ||
      once->macros != twice->macros) {
    return {};
  }
  for (const auto& file : std::set(workspace.reads.files.begin(), workspace.reads.files.end())) {
    const std::string text = workspace.read(file);
    if (std::ranges::any_of(prefix.varying,
                            [&](const auto& name) { return uses_macro(text, name); })) {
      return {};
    }
  }
  workspace.log.clear();
  // Its warnings would not be shown with the units that use it.
  if (!compilation->precompile(prefix.directory) || !workspace.log.empty()) {
    return {};
  }
  write_file(prefix.directory + "/" + std::string(kPrefixHeader), header);
  recorder.add_includes(workspace.reads, unit.macros);
  return {recorder.changed().empty(), recorder.facts()};
}

/// Tries shorter prefixes too: the last includes are the likeliest to look at a variant's macros.
Made make_longest(const Order& order, Workspace& workspace, std::int64_t start_ns) {
  constexpr int kMostTries = 3;
  Strings directives = order.action.prefix.directives;
  for (int tries = 0; tries < kMostTries && !directives.empty(); ++tries) {
    workspace.reads = {};
    try {
      if (Made made = make(order, directives, workspace, start_ns); made.usable) {
        return made;
      }
    } catch (const Error& error) {
      if (error.fault() == Fault::interrupted) {
        throw;
      }
    }
    directives.pop_back();
    directives = leading_directives(join(directives, "\n"));
  }
  return {};
}

}  // namespace

std::string precompiled_header(const Order& order, Workspace& workspace, std::int64_t start_ns) {
  const Prefix& prefix = order.action.prefix;
  if (prefix.directives.empty() || workspace.has_launcher()) {
    return {};
  }
  const std::string path = prefix.directory + "/made";
  auto made = record::decode<Made>(try_read_file(path), path);
  if (!made) {
    Locks lock(prefix.directory + "/lock");
    lock.take({}, "a precompiled header");
    made = record::decode<Made>(try_read_file(path), path);
    if (!made) {
      Workspace own(workspace.settings());
      own.link(order.action.roots);
      made = make_longest(order, own, start_ns);
      append(workspace.commands, own.commands);
      replace_file(path, record::encode(*made), prefix.directory);
    }
  }
  Disk disk;
  const auto holds = [&](const Fact& fact) {
    return disk.holds(fact, order.action.roots.resolve(fact.path));
  };
  return made->usable && std::ranges::all_of(made->facts, holds) ? prefix.directory : "";
}

}  // namespace kjit
