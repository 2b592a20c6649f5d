#include "compiler/nvcc_arguments.hpp"

#include <map>

namespace kjit::compiler {
namespace {

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (contains(special, {&c, 1})) {
      result += '\\';
    }
    result += c;
  }
  return result;
}

std::string as_list_member(std::string_view text) { return with_backslashes(text, "\\,\""); }

}  // namespace

Strings nvcc_list(std::string_view value) {
  Strings members{""};
  bool is_quoted = false;
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (value[i] == '\\' && i + 1 < value.size()) {
      members.back() += value[++i];
    } else if (value[i] == ',' && !is_quoted) {
      members.emplace_back();
    } else {
      is_quoted = is_quoted != (value[i] == '"');
      members.back() += value[i];
    }
  }
  std::erase(members, "");
  return members;
}

Strings nvcc_macros(std::string_view value) {
  Strings macros;
  for (const auto& member : nvcc_list(value)) {
    macros.push_back(join(split_words('"' + with_backslashes(member, "\"") + '"'), " "));
  }
  return macros;
}

std::string as_nvcc_macro(std::string_view macro) {
  // nvcc puts it in double quotes, and escapes only those.
  return as_list_member(with_backslashes(macro, "\\$`"));
}

Strings nvcc_host_words(std::string_view value) { return split_words(join(nvcc_list(value), " ")); }

std::string as_nvcc_host_word(std::string_view word) {
  return "-Xcompiler=" + as_list_member(with_backslashes(word, " \t\\\"'`$;&|<>()*?[]{}#~!"));
}

Strings host_compiler_words(const Strings& nvcc_words) {
  enum Slot : std::uint8_t { standard, forwarded, level, directories, system, macros, forced };
  std::map<Slot, Strings> slots;
  for (const auto& argument : parse_arguments(Dialect::nvcc, nvcc_words)) {
    const auto add_each = [&](Slot slot, const Strings& values) {
      for (const auto& value : values) {
        append(slots[slot], argument.with_value(value));
      }
    };
    if (argument.role == Role::standard || argument.role == Role::optimisation) {
      slots[argument.role == Role::standard ? standard : level] =
          argument.with_value(argument.value);
    } else if (argument.role == Role::to_host_compiler) {
      append(slots[forwarded], nvcc_host_words(argument.value));
    } else if (argument.is_macro()) {
      add_each(macros, nvcc_macros(argument.value));
    } else if (argument.role == Role::include_directory) {
      add_each(argument.name == "-I" ? directories : system, nvcc_list(argument.value));
    } else if (argument.role == Role::forced_include) {
      add_each(forced, nvcc_list(argument.value));
    }
  }
  Strings words;
  for (const auto& slot : slots) {
    append(words, slot.second);
  }
  return words;
}

}  // namespace kjit::compiler
