#pragma once

#include "compiler/flags.hpp"

namespace kjit::compiler {

/// Finds the file behind each library in a link's flags, and adds it to `flags.machine_inputs`.
/// Returns the directories of the shared libraries.
Strings resolve_libraries(Flags& flags, const Toolchain& toolchain, PathMap& paths, Disk& disk);

}  // namespace kjit::compiler
