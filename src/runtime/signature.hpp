#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "binary/kernels.hpp"

namespace kjit::runtime {

/// What the caller passes for one parameter.
struct Parameter {
  std::size_t size = 0;
  std::string type;
  std::string name;
  /// Promises that Triton compiled in. A parameter with `equal_to` never reaches the GPU.
  std::uint64_t divisible_by = 1;
  std::optional<std::int64_t> equal_to;
};

/// What Triton fixed when it compiled a kernel.
struct TritonLaunch {
  struct Scratch {
    /// For each block.
    std::uint64_t bytes = 0;
    std::uint64_t align = 1;
  };
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  std::array<std::uint32_t, 3> cluster{1, 1, 1};
  std::uint32_t flags = 0;
  /// Buffers that follow the caller's arguments.
  std::vector<Scratch> scratch;
};

struct Signature {
  std::vector<Parameter> parameters;
  std::optional<TritonLaunch> triton;
};

/// From the kernel's `launch` object where it has one, and otherwise from its code.
Signature read_signature(const Kernel& kernel, std::string_view code);

}  // namespace kjit::runtime
