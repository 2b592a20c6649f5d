#pragma once

#include <array>
#include <functional>
#include <string>

#include "plan/planner.hpp"

namespace kjit::report {

/// Headers that clang's CUDA wrapper includes, and that not every toolkit has.
constexpr std::array kStubHeaders{"texture_fetch_functions.h", "curand_mtgp32_kernel.h"};

using ToolchainFinder = std::function<const Toolchain&(Vendor, compiler::Engine)>;

/// Arguments with which clang reads a source as the real compiler does; none for PTX. Only flags
/// that affect parsing stay. GPU code is read as in the device pass for its newest architecture,
/// even if clang is older than that. `stubs` is a directory that holds kStubHeaders.
Strings clang_command(const plan::CompileCommand& command, const ToolchainFinder& toolchain_of,
                      const std::string& stubs);

}  // namespace kjit::report
