#pragma once

#include <set>
#include <vector>

#include "plan/project.hpp"

namespace kjit {

/// Asks the compilers about each distinct set of flags, so that a wrong one stops a build before
/// anything compiles.
class FlagCheck {
 public:
  /// Throws Fault::usage, at the flag's place in its manifest.
  void check(const std::vector<Action>& actions, Project& project);

 private:
  std::set<Strings> accepted_;
};

}  // namespace kjit
