#pragma once

#include <cstddef>
#include <string_view>

#include "util/text.hpp"

namespace kjit::binary {

/// The demangled symbol without the parts that depend on its unit: the module id, and the suffix
/// that keeps names apart in a merged unit.
std::string common_name(const std::string& symbol);

struct Comparison {
  std::size_t kernels = 0;
  std::size_t symbols = 0;
  /// Functions and variables whose host code was compared.
  std::size_t host_symbols = 0;
  /// Copies of inline functions and templates that only one file has, which inlining decides.
  std::size_t weak_differences = 0;
  /// One sentence for each difference.
  Strings differences;
  /// The parts that could not be compared, and so may differ unnoticed.
  Strings uncompared;
};

/// Compares two builds of one artifact: every kernel's machine code, apart from the addresses of
/// its data, its registers and shared memory; the device's functions and variables; and the
/// exported symbols.
Comparison compare_builds(std::string_view fast, std::string_view plain);

}  // namespace kjit::binary
