#pragma once

#include "build/builder.hpp"

namespace kjit {

/// Builds the project again with --plain, into the cache only, and compares each artifact with the
/// one in `standings`. Says what it found, and returns how many artifacts differ or failed.
std::size_t audit(const Project& project, const std::vector<Standing>& standings,
                  const BuildOptions& options, Progress& progress);

}  // namespace kjit
