#pragma once

#include <set>
#include <vector>

#include "exec/view.hpp"

namespace kjit::exec {

/// Asks the compilers about each distinct set of flags, so that a wrong one stops a build before
/// anything compiles.
class FlagCheck {
 public:
  /// Throws Fault::usage, at the place where the flag was written.
  void check(const std::vector<Step>& steps, View& view);

 private:
  std::set<Strings> accepted_;
};

}  // namespace kjit::exec
