#pragma once

#include "compiler/toolchain.hpp"
#include "compiler/workspace.hpp"
#include "util/disk.hpp"

// Which host compiler nvcc gets.

namespace kjit::compiler {

/// The variable that names the host compiler, and the name. Both are empty where none does.
std::pair<std::string, std::string> named_host_compiler(const Environment& environment);
/// The host compiler that the environment names, or else the default. Starts no process.
std::string find_host_compiler(const std::string& nvcc, const Environment& environment, Disk& disk);

/// Why the toolkit's headers refuse a host compiler, in their words; empty where they do not.
std::string host_compiler_error(const Toolchain& cuda, const std::string& host,
                                Workspace& workspace, Disk& disk);
/// An installed compiler that the toolkit's headers accept, gcc before clang and the newest first.
/// Empty where there is none.
std::string accepted_host_compiler(const Toolchain& cuda, const Environment& environment,
                                   Workspace& workspace, Disk& disk);

}  // namespace kjit::compiler
