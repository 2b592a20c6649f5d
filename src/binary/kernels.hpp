#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "binary/elf.hpp"
#include "util/wire.hpp"

namespace kjit::binary {

struct Kernel {
  /// The name expression that the spec gave, or else the demangled symbol.
  std::string name;
  std::string symbol;
  std::string arch;
  /// Vector registers on AMD.
  std::uint64_t registers = 0;
  std::uint64_t spill_bytes = 0;
  /// Static shared memory, or LDS.
  std::uint64_t shared_bytes = 0;
  /// What a launch needs beyond the binary, as the text of a JSON object. Only Triton has any.
  std::string launch;
  KJIT_FIELDS(name, symbol, arch, registers, spill_bytes, shared_bytes, launch)
};

/// The kernels of a cubin or hsaco, sorted by symbol. resource_usage.hpp has more about them.
std::vector<Kernel> read_kernels(const ElfFile& file);

std::string demangle(const std::string& symbol);

}  // namespace kjit::binary
