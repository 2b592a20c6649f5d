#pragma once

#include <map>
#include <string>

#include "util/text.hpp"

namespace kjit::inline util {

using Variables = std::map<std::string, std::string>;

/// The environment, read once. It remembers what was asked of it, since a result that was worked
/// out from those variables holds only while they keep their values.
class Environment {
 public:
  explicit Environment(Variables variables = {}) : variables_(std::move(variables)) {}
  static Environment of_process();

  /// The variable's value; empty where it is unset.
  [[nodiscard]] const std::string& get(const std::string& name) const;
  /// A digest of all variables but those that shells keep for themselves, for a result that may
  /// depend on any.
  [[nodiscard]] const std::string& digest() const { return get("*"); }
  /// The entries of a colon-separated variable, as absolute paths.
  [[nodiscard]] Strings paths(const std::string& name) const;
  /// Adds those of `variables` that are not set yet.
  void fall_back_on(const Variables& variables);

  [[nodiscard]] const Variables& all() const { return variables_; }
  [[nodiscard]] const Variables& consulted() const { return consulted_; }

 private:
  Variables variables_;
  mutable Variables consulted_;
};

/// Removes the variables that a shell updates by itself, such as PWD, and TMPDIR.
Variables without_shell_state(Variables variables);

/// Whether a variable such as KJIT_NO_JIT is set to anything but "", 0, false, no or off.
bool is_switched_on(const std::string& value);

}  // namespace kjit::inline util
