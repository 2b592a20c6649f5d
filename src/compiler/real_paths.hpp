#pragma once

#include "compiler/backend.hpp"

namespace kjit::compiler {

/// Gives a compiler real paths in place of logical ones, so that profilers and debuggers find the
/// sources that line tables name. A path that would not come through to the compiler stays logical.
void use_real_paths(Unit& unit, Toolchain& toolchain, const PathMap& paths);

/// Turns the paths that a compile read after `use_real_paths` back into logical ones.
Reads with_logical_paths(Reads reads, const PathMap& paths);

}  // namespace kjit::compiler
