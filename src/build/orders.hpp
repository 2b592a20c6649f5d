#pragma once

#include "base/temporary.hpp"
#include "build/order.hpp"
#include "plan/project.hpp"

namespace kjit {

/// Gives actions all that a step needs to carry them out. The orders hold while this object lives.
class OrderWriter {
 public:
  explicit OrderWriter(Project& project) : project_(project) {}

  /// The options of the build are left to the caller.
  Order write(const Action& action);
  /// Puts the generated files that the action's line tables name in their place, and returns that.
  std::string keep_sources(const Action& action);

 private:
  Project& project_;
  std::optional<Scratch> scratch_;
  std::map<const Tree*, std::pair<std::shared_ptr<const Tree>, std::string>> trees_;
};

/// The entry and payload of an action with one goal, from the store, or else made in this process.
/// Throws with the compiler's log where it fails.
std::pair<Entry, std::string> make_now(Project& project, Action action);

/// For Project::run_generator.
void try_generator(Project& project, Action action);

}  // namespace kjit
