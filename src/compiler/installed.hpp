#pragma once

#include <vector>

#include "compiler/toolchain.hpp"
#include "util/disk.hpp"

// Every compiler in the places where `Backend::locate` looks, and in their versioned neighbours.
// One may be listed several times.

namespace kjit::compiler {

/// The locations that this returns name no host compiler.
std::vector<Location> installed_nvccs(const Environment& environment, Disk& disk);
std::vector<Location> installed_hip_compilers(const Environment& environment, Disk& disk);

}  // namespace kjit::compiler
