#include "compiler/arguments.hpp"

#include <array>
#include <map>
#include <unordered_map>

#include "compiler/options.hpp"

namespace kjit::compiler {
namespace {

/// A dialect's option table, indexed by the three ways in which a word can match an option.
class OptionIndex {
 public:
  struct Match {
    const OptionRow* row = nullptr;
    std::string_view name;
    /// Where the value starts in the word; npos where it is the next word.
    std::size_t value_at = 0;
  };

  explicit OptionIndex(Dialect dialect) {
    for (const auto& row : options_of(dialect)) {
      for (const auto option : split(row.names, " ")) {
        const auto spellings = split(option, "|");
        for (const auto spelling : spellings) {
          add(row, spellings[0], spelling);
        }
      }
    }
  }

  /// Tries the whole word, then its part before '=', then the longest option that it starts with.
  [[nodiscard]] Match find(std::string_view word) const {
    if (const auto whole = whole_.find(word); whole != whole_.end()) {
      return whole->second;
    }
    if (const auto named = assigned_.find(word.substr(0, word.find('=')));
        named != assigned_.end()) {
      return named->second;
    }
    const auto start = std::ranges::find_if(
        joined_, [&](const auto& option) { return word.starts_with(option.first); });
    return start == joined_.end() ? Match{} : start->second;
  }

 private:
  void add(const OptionRow& row, std::string_view name, std::string_view spelling) {
    using Form = OptionRow::Form;
    const bool joins = row.form == Form::joined_or_separate || row.form == Form::any;
    const bool is_long = spelling.starts_with("--");
    if (row.form == Form::flag) {
      whole_[spelling] = {&row, name, spelling.size()};
    } else if (row.form != Form::joined && !spelling.ends_with('=')) {
      whole_[spelling] = {&row, name, std::string_view::npos};
    }
    if (row.form == Form::assigned || row.form == Form::any || (joins && is_long)) {
      assigned_[spelling] = {&row, name, spelling.size() + 1};
    }
    if (row.form == Form::joined || (joins && !is_long)) {
      joined_.try_emplace(spelling, Match{&row, name, spelling.size()});
    }
  }

  std::unordered_map<std::string_view, Match> whole_;
  std::unordered_map<std::string_view, Match> assigned_;
  /// In descending order, which puts each spelling before the shorter ones that it starts with.
  std::map<std::string_view, Match, std::greater<>> joined_;
};

}  // namespace

Strings Argument::with_value(const std::string& other) const {
  const std::string option(name);
  if (option.size() == 2 || option.ends_with('=') || option.ends_with(',')) {
    return {option + other};
  }
  return option.starts_with("--") ? Strings{option + "=" + other} : Strings{option, other};
}

Arguments parse_arguments(Dialect dialect, const Strings& words) {
  static const std::array indices{OptionIndex(Dialect::nvcc), OptionIndex(Dialect::gnu),
                                  OptionIndex(Dialect::assembler), OptionIndex(Dialect::linker)};
  const OptionIndex& index = indices.at(static_cast<std::size_t>(dialect));
  Arguments arguments;
  for (auto word = words.begin(); word != words.end(); ++word) {
    Argument& argument = arguments.emplace_back();
    argument.words = {*word};
    auto match = index.find(*word);
    // nvcc can hand the options that it does not know to the host compiler, a word at a time.
    if (match.row == nullptr && dialect == Dialect::nvcc) {
      const auto forwarded = indices[static_cast<std::size_t>(Dialect::gnu)].find(*word);
      match = forwarded.value_at == std::string_view::npos ? match : forwarded;
    }
    const auto [row, name, value_at] = match;
    if (row == nullptr) {
      argument.role = word->starts_with('-') ? Role::other : Role::operand;
      continue;
    }
    argument.role = row->role;
    argument.name = name;
    argument.is_list = row->is_list;
    if (value_at != std::string_view::npos) {
      argument.value = word->substr(value_at);
    } else if (word + 1 == words.end()) {
      argument.lacks_value = true;
    } else {
      argument.value = argument.words.emplace_back(*++word);
    }
  }
  return arguments;
}

}  // namespace kjit::compiler
