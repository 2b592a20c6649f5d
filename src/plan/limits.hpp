#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "binary/kernels.hpp"

namespace kjit::plan {

/// The highest allowed "registers", "spill_bytes" and "shared_bytes", as in Variant::limits.
using Limits = std::map<std::string, std::uint64_t>;

/// Why the kernels fail the limits, naming kernel, value and limit. Empty where all keep them.
std::string broken_limits(const std::vector<binary::Kernel>& kernels, const Limits& limits);

}  // namespace kjit::plan
