#pragma once

#include <vector>

#include "base/disk.hpp"
#include "toolchain/toolchain.hpp"

// Every compiler in the places where `Backend::locate` looks, and in their versioned neighbours.
// One may be listed several times.

namespace kjit {

/// Without their host compilers.
std::vector<Location> installed_nvccs(const Environment& environment, Disk& disk);
std::vector<Location> installed_hip_compilers(const Environment& environment, Disk& disk);

}  // namespace kjit
