#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "binary/kernels.hpp"

// What a caller passes to a kernel, for libkjit and for `kjit embed`.

namespace kjit::binary {

struct Parameter {
  /// The size in bytes; 0 for a Triton type that kjit does not know.
  std::size_t size = 0;
  /// In Triton's notation: "i32", "fp32", "*fp16", or "*" for any other pointer. Empty for a struct
  /// and where nothing tells.
  std::string type;
  std::string name;
  /// Promises that Triton compiled in. A parameter with `equal_to` never reaches the GPU.
  std::uint64_t divisible_by = 1;
  std::optional<std::int64_t> equal_to;
};
using Parameters = std::vector<Parameter>;
using ParametersBySymbol = std::map<std::string, Parameters>;

/// What Triton fixed when it compiled a kernel.
struct TritonLaunch {
  struct Scratch {
    /// The size of the buffer for each block.
    std::uint64_t bytes = 0;
    std::uint64_t align = 1;
  };
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  std::array<std::uint32_t, 3> cluster{1, 1, 1};
  bool cooperative = false;
  bool pdl = false;
  /// Buffers that follow the caller's arguments.
  std::vector<Scratch> scratch;
  /// The compile-time arguments that are integers.
  std::map<std::string, std::int64_t> constants;
};

struct KernelSignature {
  Parameters parameters;
  std::optional<TritonLaunch> triton;
};

/// What a cubin, an hsaco or PTX text says of its kernels' parameters: the sizes, and a few types.
ParametersBySymbol read_parameters(std::string_view code);
/// Parses Kernel::launch. Throws the JSON library's exceptions.
KernelSignature parse_launch(const std::string& launch);
/// Reads the signature from the kernel's `launch` object where it has one, and otherwise from its
/// code and its symbol. Throws where the code lacks the kernel, or does not fit that object.
KernelSignature read_signature(const Kernel& kernel, const ParametersBySymbol& code);

/// 1 for an opening bracket of any kind, -1 for a closing one, and otherwise 0.
int nesting_of(char c);
/// What stands between the commas of the parentheses that end a declaration or demangled name.
std::optional<Strings> listed_parameters(std::string_view declaration);
/// A function's unqualified name: "gemm" for the symbol of `void kernels::gemm<64>(float*)`.
std::string bare_name(const std::string& symbol);

}  // namespace kjit::binary
