#pragma once

#include <cstdint>
#include <string>

#include "util/environment.hpp"

namespace kjit::compiler {

/// The bytes that NVRTC's precompiled headers may take.
std::uint64_t header_budget(const Variables& environment);
/// Removes the least recently used precompiled headers beyond `budget` bytes, and the oldest record
/// files beyond a fixed count.
void trim_headers(const std::string& directory, std::uint64_t budget);

}  // namespace kjit::compiler
