#pragma once

#include <vector>

#include "plan/action.hpp"

namespace kjit {

/// Finds compiles that start with the same directives under the same flags, and where there are
/// enough of them to pay for a precompiled header on `cores` cores, sets their `prefix`.
void find_prefixes(std::vector<Action>& actions, std::size_t cores);

}  // namespace kjit
