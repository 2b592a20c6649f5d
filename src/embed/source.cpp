#include "embed/source.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "util/hash.hpp"

namespace kjit::embed {
namespace {

constexpr std::string_view kHeader =
#include "header.inc"
    ;
constexpr std::string_view kRuntime =
#include "runtime.inc"
    ;
constexpr std::size_t kImageAlignment = 256;

/// A C string literal. It uses octal escapes, which end after three digits, and escapes "?" so that
/// no trigraph can form.
std::string c_literal(std::string_view bytes) {
  std::string text = "\"";
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto c = static_cast<unsigned char>(bytes[i]);
    if (c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?') {
      text += bytes[i];
      continue;
    }
    const bool digit_follows = i + 1 < bytes.size() && is_digit(bytes[i + 1]);
    text += '\\';
    for (int shift = digit_follows || c > 63 ? 6 : c > 7 ? 3 : 0; shift >= 0; shift -= 3) {
      text += static_cast<char>('0' + (c >> shift & 7));
    }
  }
  return text + "\"";
}

std::string c_comment(std::string_view text) {
  return fmt::format(
      "/* {:.300} */",
      replace_all(replace_all(replace_all(text, "*/", "* /"), "/*", "/ *"), "\n", " "));
}

std::string upper(std::string text) {
  for (char& c : text) {
    c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  }
  return text;
}

/// The launcher's parameter names: the kernel's own, with "_" added to those that C, C++ or the
/// launcher reserve.
Strings argument_names(const Signature& signature) {
  static const auto taken = split(
      "config stream grid_x grid_y grid_z alignas alignof and asm auto bool break case catch char "
      "class const continue default delete do double else enum errno explicit export extern false "
      "float for friend goto if inline int linux long mutable namespace new not nullptr operator "
      "or private protected public register restrict return short signed sizeof static stderr "
      "stdin stdout struct switch template this throw true try typedef typename typeof union unix "
      "unsigned using virtual void volatile while xor I NULL EOF",
      " ");
  Strings names;
  for (const auto& argument : signature.arguments) {
    std::string name = c_name(argument.name);
    if (!is_identifier(name)) {
      name = fmt::format("arg{}", names.size());
    }
    while (has(taken, name) || has(names, name)) {
      name += '_';
    }
    names.push_back(name);
  }
  return names;
}

/// A text that is equal for all kernels that one C function can launch.
std::string interface_of(const Signature& signature) {
  std::string text = signature.fixed ? "triton" : "";
  for (const auto& argument : signature.arguments) {
    text +=
        fmt::format("|{} {} {} {}", argument.type, argument.bytes_at_address, argument.divisible_by,
                    argument.equal_to ? std::to_string(*argument.equal_to) : "");
  }
  return text;
}

/// "gemm_64_half" for "void gemm<64, half>(float*)".
std::string kernel_stem(const binary::Kernel& kernel) {
  constexpr std::size_t kLongest = 96;
  std::string name = replace_all(kernel.name, "(anonymous namespace)::", "");
  name.erase(0, name.starts_with("void ") ? 5 : 0);
  int depth = 0;
  for (std::size_t at = name.size(); name.ends_with(')') && at-- > 0;) {
    depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (depth == 0) {
      name.erase(at);
      break;
    }
  }
  name = c_name(name);
  return name.size() <= kLongest
             ? name
             : name.substr(0, kLongest - 9) + "_" + hash(name).hex().substr(0, 8);
}

std::string declaration_of(const Launcher& launcher, const std::string& prefix) {
  const EmbeddedKernel& first = launcher.kernels[0];
  Strings archs;
  for (const auto& one : launcher.kernels) {
    add_once(archs, one.kernel.arch);
  }
  std::string text =
      "\n" + c_comment(fmt::format("For {}: {}", join(archs, ", "), first.kernel.name)) + "\n";
  const Strings names = argument_names(first.signature);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Argument& argument = first.signature.arguments[i];
    Strings notes{
        argument.remark,
        argument.bytes_at_address > 0
            ? fmt::format("the address of {} bytes on the host", argument.bytes_at_address)
            : "",
        argument.divisible_by > 1 ? fmt::format("a multiple of {}", argument.divisible_by) : "",
        argument.equal_to ? fmt::format("must be {}", *argument.equal_to) : ""};
    std::erase(notes, "");
    text +=
        notes.empty() ? "" : c_comment(fmt::format("  {}: {}", names[i], join(notes, "; "))) + "\n";
  }
  text += prototype_of(launcher, prefix) + ";\n";
  for (const auto& constant : first.signature.fixed.value_or(binary::TritonLaunch{}).constants) {
    const auto agrees = [&](const EmbeddedKernel& other) {
      return std::ranges::count(other.signature.fixed->constants, constant) > 0;
    };
    const std::string macro = upper(c_name(prefix + "_" + launcher.name + "_" + constant.first));
    if (std::ranges::all_of(launcher.kernels, agrees)) {
      text +=
          fmt::format(fmt::runtime(constant.second < 0 ? "#define {} ({})\n" : "#define {} {}\n"),
                      macro, constant.second);
      continue;
    }
    for (const auto& one : launcher.kernels) {
      const auto& constants = one.signature.fixed->constants;
      if (const auto found = constants.find(constant.first); found != constants.end()) {
        text += fmt::format("#define {}_{} ({})\n", macro, upper(c_name(one.kernel.arch)),
                            found->second);
      }
    }
  }
  return text;
}

std::string entry_of(const EmbeddedKernel& one) {
  const binary::TritonLaunch fixed = one.signature.fixed.value_or(binary::TritonLaunch{});
  Strings scratch;
  for (const auto& [bytes, alignment] : fixed.scratch) {
    scratch.push_back(fmt::format("{{{}u, {}u}}", bytes, alignment));
  }
  scratch.resize(std::max<std::size_t>(scratch.size(), 1), "{0u, 0u}");
  return fmt::format(
      "    {{&kjit_images[{}], {}, {}, {}u, {}u, {{{}u, {}u, {}u}}, {:d}, {:d}, {}, {{{}}}}},\n",
      one.image, c_literal(one.kernel.arch), c_literal(one.kernel.symbol), fixed.threads,
      fixed.shared_bytes, fixed.cluster[0], fixed.cluster[1], fixed.cluster[2], fixed.cooperative,
      fixed.pdl, fixed.scratch.size(), join(scratch, ", "));
}

std::string definition_of(const Launcher& launcher, std::size_t index, const std::string& prefix) {
  const Signature& signature = launcher.kernels[0].signature;
  const Strings names = argument_names(signature);
  std::string checks;
  std::string addresses;
  std::size_t count = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Argument& argument = signature.arguments[i];
    const auto require = [&](const std::string& condition, const std::string& rule) {
      checks += fmt::format("  if (!({})) return kjit_fail(-1, \"{}_{}: {} must {}\");\n",
                            condition, prefix, launcher.name, names[i], rule);
    };
    if (argument.bytes_at_address > 0) {
      require(names[i], "not be null");
    } else if (argument.divisible_by > 1) {
      require(fmt::format("({}){} % {} == 0", argument.type.ends_with('*') ? "intptr_t" : "int64_t",
                          names[i], argument.divisible_by),
              fmt::format("be a multiple of {}", argument.divisible_by));
    }
    if (argument.equal_to) {
      require(fmt::format("{} == {}", names[i], *argument.equal_to),
              fmt::format("be {}", *argument.equal_to));
    } else {
      addresses += fmt::format("(void*){}{}, ", argument.bytes_at_address > 0 ? "" : "&", names[i]);
      ++count;
    }
  }
  return fmt::format(
      "\n{} {{\n  void* kjit_values[{} + KJIT_MOST_SCRATCH] = {{{}NULL}};\n{}  return {};\n}}\n",
      prototype_of(launcher, prefix), count, addresses, checks,
      signature.fixed ? fmt::format("kjit_launch_triton(&kjit_kernels[{}], stream, grid_x, grid_y, "
                                    "grid_z, kjit_values, {})",
                                    index, count)
                      : fmt::format("kjit_launch(&kjit_kernels[{}], config, kjit_values)", index));
}

/// Adds the images and their table to `source`. Each image is aligned, and ends in a zero byte
/// because PTX is loaded as a C string.
void add_images(const Embedding& embedding, bool is_inline, SourceFile& source) {
  constexpr std::size_t kBytesInALine = 2048;
  std::string& text = source.text;
  std::string table;
  for (std::size_t i = 0; i < embedding.images.size(); ++i) {
    const std::string_view bytes = embedding.images[i];
    if (!is_inline) {
      table +=
          fmt::format("    {{{}_kjit_data + {}u, NULL}},\n", embedding.prefix, source.data.size());
      source.data.append(bytes).append(kImageAlignment - bytes.size() % kImageAlignment, '\0');
      continue;
    }
    table += fmt::format("    {{kjit_image{}, NULL}},\n", i);
    text += fmt::format("static const char kjit_image{}[] __attribute__((aligned({}))) =", i,
                        kImageAlignment);
    for (std::size_t at = 0; at < bytes.size(); at += kBytesInALine) {
      text += "\n    " + c_literal(bytes.substr(at, kBytesInALine));
    }
    text += ";\n";
  }
  if (!is_inline) {
    text += fmt::format(
        R"(/* The assembler reads the binaries from the file beside this one: {2} bytes, XXH3 {3}. */
#ifndef {1}_DATA_FILE
#define {1}_DATA_FILE __FILE__ ".bin"
#endif
__asm__(".pushsection .rodata.{0}_kjit_data, \"a\"\n"
        ".globl {0}_kjit_data\n"
        ".hidden {0}_kjit_data\n"
        ".balign {4}\n"
        "{0}_kjit_data: .incbin \"" {1}_DATA_FILE "\", 0, {2}\n"
        ".popsection\n");
extern const char {0}_kjit_data[{2}] __asm__("{0}_kjit_data") __attribute__((visibility("hidden")));
)",
        embedding.prefix, upper(embedding.prefix), source.data.size(), hash(source.data).hex(),
        kImageAlignment);
  }
  text += "\nstatic kjit_image kjit_images[] = {\n" + table + "};\n";
}

}  // namespace

std::string c_name(std::string_view text) {
  std::string name;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_word(text[i])) {
      name += i > 0 && !is_word(text[i - 1]) && !name.empty() && !name.ends_with('_') ? "_" : "";
      name += text[i];
    }
  }
  return name;
}

std::vector<Launcher> make_launchers(std::vector<EmbeddedKernel> kernels,
                                     const Strings& short_names) {
  std::vector<Launcher> launchers;
  std::map<Strings, std::size_t> places;
  std::set<std::string> taken{"",       "load",   "error",  "config", "kjit_data",
                              "value1", "value2", "value4", "value8"};
  for (auto& one : kernels) {
    const bool is_alone = has(short_names, one.variant);
    const auto [place, is_new] = places.try_emplace(
        {one.variant, is_alone ? "" : one.kernel.name, interface_of(one.signature)},
        launchers.size());
    if (is_new) {
      const std::string stem =
          c_name(one.variant) + (is_alone ? "" : "_" + kernel_stem(one.kernel));
      std::string name = stem;
      for (int number = 2; !taken.insert(name).second; ++number) {
        name = fmt::format("{}_{}", stem, number);
      }
      launchers.push_back({name});
    }
    launchers[place->second].kernels.push_back(std::move(one));
  }
  std::ranges::sort(launchers, {}, &Launcher::name);
  return launchers;
}

std::string prototype_of(const Launcher& launcher, const std::string& prefix) {
  const Signature& signature = launcher.kernels[0].signature;
  std::string text = signature.fixed
                         ? "void* stream, unsigned grid_x, unsigned grid_y, unsigned grid_z"
                         : "const $_config* config";
  const Strings names = argument_names(signature);
  for (std::size_t i = 0; i < names.size(); ++i) {
    text += fmt::format(", {} {}", signature.arguments[i].type, names[i]);
  }
  return fmt::format("int {}_{}({})", prefix, launcher.name, replace_all(text, "$", prefix));
}

std::string format_header(const Embedding& embedding) {
  std::string declarations;
  for (const auto& launcher : embedding.launchers) {
    declarations += declaration_of(launcher, embedding.prefix);
  }
  const std::string text = replace_all(kHeader, "GUARD", upper(embedding.prefix) + "_KJIT_H");
  return replace_all(replace_all(text, "$", embedding.prefix), "@launchers@\n", declarations);
}

SourceFile format_source(const Embedding& embedding, const std::string& header, bool is_inline) {
  std::size_t most_scratch = 1;
  std::string entries;
  std::string kernels;
  std::string definitions;
  for (std::size_t i = 0, first = 0; i < embedding.launchers.size(); ++i) {
    const Launcher& launcher = embedding.launchers[i];
    for (const auto& one : launcher.kernels) {
      entries += entry_of(one);
      most_scratch =
          std::max(most_scratch, one.signature.fixed ? one.signature.fixed->scratch.size() : 0);
    }
    kernels += fmt::format("    {{\"{}_{}\", &kjit_entries[{}], {}, NULL}},\n", embedding.prefix,
                           launcher.name, first, launcher.kernels.size());
    definitions += definition_of(launcher, i, embedding.prefix);
    first += launcher.kernels.size();
  }
  SourceFile source;
  source.text = fmt::format(
      "/* Written by kjit embed. Link it with -ldl -pthread. */\n#include \"{}\"\n\n#define "
      "KJIT_MOST_SCRATCH {}\n\n{}\n",
      header, most_scratch, replace_all(kRuntime, "$", embedding.prefix));
  add_images(embedding, is_inline, source);
  source.text +=
      fmt::format(R"(
static const kjit_entry kjit_entries[] = {{
{}}};

static kjit_kernel kjit_kernels[] = {{
{}}};

int {}_load(void) {{ return kjit_load_all(kjit_kernels, {}); }}
{})",
                  entries, kernels, embedding.prefix, embedding.launchers.size(), definitions);
  return source;
}

}  // namespace kjit::embed
