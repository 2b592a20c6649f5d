#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "binary/resource_usage.hpp"

namespace kjit::binary {

/// How much of a kernel fits at once on one multiprocessor, compute unit or workgroup processor.
struct Occupancy {
  /// The number of threads in a block.
  std::uint64_t threads = 0;
  std::uint64_t blocks = 0;
  std::uint64_t warps = 0;
  std::uint64_t most_warps = 0;
  /// "threads", "blocks", "registers", "shared memory" or "barriers".
  std::string limited_by;
};

/// Computes the occupancy. With `threads` of 0 it uses the kernel's launch bounds, or without any
/// the best block size. Returns nothing for a GPU whose limits are not known.
std::optional<Occupancy> occupancy_of(const ResourceUsage& usage, std::uint64_t threads = 0,
                                      std::uint64_t dynamic_shared_bytes = 0);

}  // namespace kjit::binary
