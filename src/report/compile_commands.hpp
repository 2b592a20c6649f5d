#pragma once

#include <string>

#include "build/output.hpp"

// Compilation databases for all that an output directory's build log holds or has failed to build.

namespace kjit::report {

/// Writes compile_commands.json as clangd needs it, and the headers that clang would miss. Returns
/// false, leaving the file alone, where another tool wrote it.
bool write_compile_commands(plan::Planner& planner, const build::OutputState& state,
                            build::OutputDirectory& output);
/// A compilation database with the real compilers and all their flags.
std::string format_exact_commands(const build::OutputState& state);

}  // namespace kjit::report
