#pragma once

#include "toolchain/flags.hpp"

namespace kjit {

/// Finds the file behind each -l of a linker's flags, and adds it to their meanings. Returns the
/// directories in which the result must look for them when it is loaded.
Strings resolve_libraries(Flags& flags, const Toolchain& toolchain, const Roots& roots, Disk& disk);

}  // namespace kjit
