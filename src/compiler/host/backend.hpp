#pragma once

#include "compiler/backend.hpp"

// The host compiler, gcc or clang: host sources and the final link, for both vendors.

namespace kjit::compiler {

Strings host_command(const Toolchain& toolchain, const Unit& unit);
std::string host_flag_error(const Toolchain& toolchain, const Unit& unit, Workspace& workspace);
std::unique_ptr<Compilation> start_host_compilation(const Toolchain& toolchain, const Unit& unit,
                                                    Workspace& workspace);
/// `vendor_flags` follow the spec's, and come before the GPU runtime.
std::string host_link(const Toolchain& toolchain, const Link& link, const Strings& objects,
                      const Strings& vendor_flags, Workspace& workspace);

/// Flags that keep the toolchain's own location out of __FILE__ and debug information.
Strings prefix_maps(const Toolchain& toolchain);

}  // namespace kjit::compiler
