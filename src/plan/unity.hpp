#pragma once

#include <vector>

#include "plan/units.hpp"

// Which sources are compiled as one unit. It follows from the inputs and options alone, never from
// cores or history, so every machine arrives at the same keys.

namespace kjit {

/// Each group lists indices of sources.
using Groups = std::vector<std::vector<std::size_t>>;

Groups singles(std::size_t count);
/// The groups that a module starts with: those that its spec states, or all that can share flags.
Groups first_groups(const Module& module);
/// What to try when merged sources do not compile: those that the errors name are set apart.
Groups split_group(const Strings& sources, std::string_view log);

}  // namespace kjit
