#pragma once

#include <vector>

#include "util/text.hpp"

namespace kjit::exec {

/// Which sources are compiled as one unit. Each group lists indices of sources.
using Groups = std::vector<std::vector<std::size_t>>;

Groups singles(std::size_t count);
/// What to try when merged sources do not compile: those that the errors name are set apart.
Groups split_group(const Strings& sources, std::string_view log);

}  // namespace kjit::exec
