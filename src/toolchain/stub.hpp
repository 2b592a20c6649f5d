#pragma once

#include <set>
#include <string>
#include <vector>

#include "toolchain/backend.hpp"

// The file that a compiler is given in place of the sources, which it includes.

namespace kjit {

/// A device variable of this name and a number holds the address of each kernel of a batch.
constexpr std::string_view kMarker = "kjit_kernel_";

/// Writes the stub and returns its name. `variants` are the kernels of a batch.
std::string write_stub(const Unit& unit, const std::vector<Strings>& variants,
                       Workspace& workspace);
/// The numbers of one variant's markers.
std::vector<std::size_t> markers_of(const std::vector<Strings>& variants, std::size_t variant);
/// The variants whose lines of the stub a compiler's errors point to.
std::set<std::size_t> blamed_variants(const Unit& unit, const std::vector<Strings>& variants,
                                      std::string_view log);

/// The unit's macros as arguments. Where the driver runs a shell, those that would not come
/// through it whole go into a header.
Strings macro_arguments(const Unit& unit, bool through_shell, Workspace& workspace);

/// Gives the kernels the names that they were asked for by, and puts those first.
void name_kernels(std::vector<Kernel>& kernels, const Strings& names, const Strings& symbols);

}  // namespace kjit
