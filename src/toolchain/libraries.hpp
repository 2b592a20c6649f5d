#pragma once

#include "toolchain/flags.hpp"

namespace kjit {

/// Finds the file behind each library of a link's flags, and adds it to their meanings. Returns the
/// directories of the shared ones.
Strings resolve_libraries(Flags& flags, const Toolchain& toolchain, Roots& roots, Disk& disk);

}  // namespace kjit
