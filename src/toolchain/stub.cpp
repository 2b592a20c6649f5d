#include "toolchain/stub.hpp"

#include <fmt/format.h>

#include "base/path.hpp"

namespace kjit {
namespace {

std::string includes(const Unit& unit) {
  std::string text;
  for (std::size_t i = 0; i < unit.sources.size(); ++i) {
    if (i < unit.preambles.size()) {
      text += unit.preambles[i];
    }
    for (const auto& name : unit.apart) {
      text += fmt::format("#define {0} {0}_kjit{1}\n", name, i);
    }
    text += fmt::format("#include \"{}\"\n", unit.sources[i]);
    for (const auto& name : unit.apart) {
      text += fmt::format("#undef {}\n", name);
    }
  }
  return text;
}

std::string_view without_ampersand(std::string_view expression) {
  expression = trim(expression);
  return expression.substr(expression.starts_with('&') ? 1 : 0);
}

}  // namespace

std::string write_stub(const Unit& unit, const std::vector<Strings>& variants,
                       Workspace& workspace) {
  std::string text = includes(unit);
  std::size_t number = 0;
  for (const auto& kernels : variants) {
    for (const auto& kernel : kernels) {
      text += fmt::format("extern \"C\" {{ __device__ void* {}{} = (void*)&{}; }}\n", kMarker,
                          number++, without_ampersand(kernel));
    }
  }
  for (const auto& kernel : unit.kernels) {
    text += fmt::format("__attribute__((used)) static void* {}{} = (void*)&{};\n", kMarker,
                        number++, without_ampersand(kernel));
  }
  std::string name = unit.language == Language::gpu ? "unit.cu"
                     : unit.language == Language::c ? "unit.c"
                                                    : "unit.cpp";
  workspace.write(name, text);
  return name;
}

std::vector<std::size_t> markers_of(const std::vector<Strings>& variants, std::size_t variant) {
  std::size_t first = 0;
  for (std::size_t i = 0; i < variant; ++i) {
    first += variants[i].size();
  }
  std::vector<std::size_t> markers;
  while (markers.size() < variants[variant].size()) {
    markers.push_back(first + markers.size());
  }
  return markers;
}

std::set<std::size_t> blamed_variants(const Unit& unit, const std::vector<Strings>& variants,
                                      std::string_view log) {
  std::vector<std::size_t> owners(
      static_cast<std::size_t>(std::ranges::count(includes(unit), '\n')) + 1, variants.size());
  for (std::size_t i = 0; i < variants.size(); ++i) {
    owners.insert(owners.end(), variants[i].size(), i);
  }
  std::set<std::size_t> blamed;
  bool in_error = false;
  for (const auto line : lines(log)) {
    in_error = contains(line, "error") || (in_error && !contains(line, "warning"));
    // "unit.cu(7)", "unit.cu:7:" or "at line 7 of unit.cu".
    const auto words = split(line.starts_with("unit.cu")     ? line.substr(7)
                             : line.ends_with(" of unit.cu") ? line_after(line, "at line")
                                                             : "",
                             "(): ");
    const auto number = words.empty() ? 0 : parse_number(words[0]).value_or(0);
    if (in_error && number < owners.size() && owners[number] < variants.size()) {
      blamed.insert(owners[number]);
    }
  }
  return blamed;
}

Strings macro_arguments(const Unit& unit, bool through_shell, Workspace& workspace) {
  Strings arguments;
  std::string header;
  for (const auto& macro : unit.macros) {
    const auto equals = std::min(macro.find('='), macro.size());
    const std::string name = macro.substr(2, equals - 2);
    const std::string value = equals == macro.size() ? "1" : macro.substr(equals + 1);
    if (!through_shell || (path::is_plain(name) && path::is_plain(replace_all(value, "::", "")))) {
      arguments.push_back(macro);
    } else if (macro.starts_with("-D")) {
      // The comment keeps a final backslash from joining the next line.
      header += fmt::format("#define {} {} /**/\n", name, value);
    }
  }
  if (!header.empty()) {
    workspace.write("macros.h", header);
    arguments.insert(arguments.begin(), {"-include", "macros.h"});
  }
  return arguments;
}

void name_kernels(std::vector<Kernel>& kernels, const Strings& names, const Strings& symbols) {
  std::vector<Kernel> ordered;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto found = std::ranges::find(kernels, symbols[i], &Kernel::symbol);
    if (found == kernels.end()) {
      throw Error(Fault::failed, fmt::format("'{}' is not a __global__ function", names[i]));
    }
    ordered.push_back(*found);
    ordered.back().name = names[i];
  }
  std::erase_if(kernels, [&](const Kernel& kernel) { return has(symbols, kernel.symbol); });
  kernels.insert(kernels.begin(), ordered.begin(), ordered.end());
}

}  // namespace kjit
