#pragma once

#include "compiler/flags.hpp"

namespace kjit::compiler {

/// Finds the file behind each library of a link's flags, and adds it to their meanings. Returns the
/// directories of the shared ones.
Strings resolve_libraries(Flags& flags, const Toolchain& toolchain, PathMap& roots, Disk& disk);

}  // namespace kjit::compiler
