#pragma once

#include "binary/elf.hpp"

namespace kjit::binary {

/// A GPU function's machine code with the names of the data that it uses in place of their
/// addresses, so that it is the same wherever a unit lays them out.
struct NormalizedCode {
  std::string bytes;
  /// The code computes addresses in the constant bank, so it may still depend on the layout.
  bool indexes_constants = false;
};

NormalizedCode normalized_code(const ElfFile& file, const ElfFile::Symbol& function);

/// A variable's first value; empty for one that starts as zeros.
std::string_view content_of(const ElfFile& file, const ElfFile::Symbol& symbol);
bool is_device_variable(const ElfFile& file, const ElfFile::Symbol& symbol);
/// Whether the symbol's name is only a number within its unit, as for a string literal.
bool is_unnamed_data(const ElfFile::Symbol& symbol);

}  // namespace kjit::binary
