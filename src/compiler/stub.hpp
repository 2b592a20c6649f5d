#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/backend.hpp"

// The file that a compiler is given in place of the sources, which it includes.

namespace kjit::compiler {

/// The prefix of a marker: a numbered variable or kernel that holds a listed kernel's address.
constexpr std::string_view kMarker = "kjit_kernel_";

/// On the host, a marker instantiates its kernel and leaves nothing in the device code. On the
/// device, it also shows which symbol the kernel got.
enum class Markers : std::uint8_t { host, device };

/// Writes the stub and returns its name. `variants` are the kernels of a batch.
std::string write_stub(const Unit& unit, const std::vector<Strings>& variants, Markers markers,
                       Workspace& workspace);
/// Returns the file to compile: the only source where no stub is needed, or else a new stub.
std::string main_file(const Unit& unit, const std::vector<Strings>& variants, Markers markers,
                      Workspace& workspace);
/// The numbers of one variant's markers.
std::vector<std::size_t> markers_of(const std::vector<Strings>& variants, std::size_t variant);
/// The symbols of one variant's kernels, from the device markers in a PtxModule or an IrModule.
template <class Module>
Strings marked_symbols(const Module& module, const std::vector<Strings>& variants,
                       std::size_t variant) {
  Strings symbols;
  for (const auto marker : markers_of(variants, variant)) {
    symbols.push_back(module.marked_symbol(marker));
  }
  return symbols;
}
/// The symbol of each name expression, where the kernels' names leave no doubt and so no marker
/// has to be read.
std::optional<Strings> evident_symbols(const std::vector<binary::Kernel>& kernels,
                                       const Strings& expressions);
/// The variants whose lines of the stub a compiler's errors point to.
std::set<std::size_t> blamed_variants(const Unit& unit, const std::vector<Strings>& variants,
                                      std::string_view log);

/// Keeps only the kernels with these `symbols`, and gives them these `names`. With no names, all
/// are kept.
void name_kernels(std::vector<binary::Kernel>& kernels, const Strings& names,
                  const Strings& symbols);

}  // namespace kjit::compiler
