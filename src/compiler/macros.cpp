#include "compiler/macros.hpp"

#include <fmt/format.h>

#include <map>

#include "compiler/nvcc_arguments.hpp"

namespace kjit::compiler {

Strings macros_in(Dialect dialect, const Strings& words) {
  Strings macros;
  for (const auto& argument : parse_arguments(dialect, words)) {
    if (!argument.is_macro()) {
      continue;
    }
    for (const auto& macro :
         dialect == Dialect::nvcc ? nvcc_macros(argument.value) : Strings{argument.value}) {
      macros.push_back(std::string(argument.name) + macro);
    }
  }
  return macros;
}

Strings without_macros(Dialect dialect, const Strings& words) {
  return words_where(parse_arguments(dialect, words),
                     [](const Argument& argument) { return !argument.is_macro(); });
}

Strings final_macros(const Strings& macros) {
  std::map<std::string_view, std::string_view> last;
  for (const std::string_view macro : macros) {
    last[macro_name(macro.substr(2))] = macro;
  }
  Strings sorted;
  for (const auto& macro : last) {
    sorted.emplace_back(macro.second);
  }
  return sorted;
}

std::string macro_directives(const Strings& macros) {
  std::string text;
  for (const auto& macro : macros) {
    const auto equals = std::min(macro.find('='), macro.size());
    const std::string name = macro.substr(2, equals - 2);
    // The comment keeps a final backslash from joining the next line.
    text += macro.starts_with("-U")
                ? fmt::format("#undef {}\n", name)
                : fmt::format("#define {} {} /**/\n", name,
                              equals == macro.size() ? "1" : macro.substr(equals + 1));
  }
  return text;
}

}  // namespace kjit::compiler
