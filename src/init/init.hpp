#pragma once

#include "init/manifest.hpp"
#include "util/environment.hpp"

namespace kjit::init {

/// Writes the manifest, or the starter project, and returns what to print. `archs` are the values
/// of --arch.
std::string init_project(InitOptions options, const Strings& archs, bool json,
                         const Environment& environment);

}  // namespace kjit::init
