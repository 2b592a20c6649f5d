#pragma once

#include "compiler/toolchain.hpp"
#include "compiler/workspace.hpp"

// A wrapper is a script or another program that stands before a compiler. It may pick the compiler
// and add flags, by files and variables that only it knows of.

namespace kjit::compiler {

/// A digest of the commands in what a compiler printed for -### or --dryrun, without temporary
/// names.
Digest digest_of_plan(std::string_view plan, const Workspace& workspace);

/// The variables that the scripts among these files name. A script may heed one for some commands
/// only, which no plan shows.
Variables variables_named_in(const Strings& files, const Variables& environment);

/// Whether any of the toolchain's compilers is a wrapper.
bool has_wrapper(const Toolchain& toolchain);

}  // namespace kjit::compiler
