#pragma once

#include <span>

#include "compiler/arguments.hpp"

namespace kjit::compiler {

/// A row of a dialect's option table. An option needs a row if it takes the next word, if kjit must
/// know what it means, or if it starts like another's joined form.
struct OptionRow {
  enum class Form : std::uint8_t {
    /// -x
    flag,
    /// -xVALUE, where the value may be empty
    joined,
    /// -x VALUE
    separate,
    /// -x=VALUE or -x VALUE
    assigned,
    /// -xVALUE or -x VALUE, and for a name with two dashes as `assigned`
    joined_or_separate,
    /// As `joined_or_separate`, and -x=VALUE too
    any,
  };

  Role role;
  Form form;
  /// Options with spaces between them. Each is its usual spelling, and others after a '|'.
  std::string_view names;
  bool is_list = false;
};

std::span<const OptionRow> options_of(Dialect dialect);

}  // namespace kjit::compiler
