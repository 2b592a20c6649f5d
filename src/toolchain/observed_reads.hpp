#pragma once

#include "toolchain/toolchain.hpp"
#include "toolchain/workspace.hpp"

namespace kjit {

/// What the compilers or the linker of a workspace have depended on so far, beyond what identifies
/// the toolchain. Where they could not be observed, it is what they said themselves.
Reads reads_of_tools(const Workspace& workspace, const Toolchain& toolchain, const Roots& roots,
                     bool is_link);

/// All that any other program has depended on.
Reads reads_of_program(const Workspace& workspace);

}  // namespace kjit
