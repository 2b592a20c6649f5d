#pragma once

#include "compiler/backend.hpp"

namespace kjit::compiler {

/// Whether a variant's device code is one ordinary call of the compiler, and no cut from a batch.
bool is_compiled_whole(const Unit& unit, const std::vector<Strings>& variants);

/// Loadable code from what that call made.
std::string linked_if_relocatable(std::string bytes, const Toolchain& toolchain, const Unit& unit,
                                  Workspace& workspace);

/// The symbol of each name expression, where the kernels' names leave no doubt.
std::optional<Strings> evident_symbols(const std::vector<binary::Kernel>& kernels,
                                       const Strings& expressions);

}  // namespace kjit::compiler
