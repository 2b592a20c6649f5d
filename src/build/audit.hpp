#pragma once

#include "build/builder.hpp"

namespace kjit::build {

/// Builds the project again with --plain, into the cache only, and compares each artifact with the
/// one in `states`. Says what it found, and returns how many artifacts differ or failed.
std::size_t audit(const plan::Planner& planner, const std::vector<VariantState>& states,
                  const BuildOptions& options, Progress& progress);

}  // namespace kjit::build
