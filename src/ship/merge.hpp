#pragma once

#include <string>

#include "aot/index.hpp"
#include "util/text.hpp"

namespace kjit::ship {

/// Writes OUT/aot with all that the AOT directories hold, and returns its index. Each may also be
/// named by its output directory. Where one is a shard, all shards of its build must be among them.
/// Throws Fault::failed, before it writes anything, for a part that is missing, damaged or at odds
/// with another.
aot::Index merge_directories(const Strings& directories, const std::string& out);

}  // namespace kjit::ship
