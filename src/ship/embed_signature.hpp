#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "binary/figures.hpp"

// A kernel's parameters as C types.

namespace kjit {

struct EmbedArgument {
  /// "$" stands for the embedding's prefix.
  std::string type;
  std::string name;
  /// The caller gives the address of the value, which has this many bytes; 0 for the value itself.
  std::uint32_t bytes_at_address = 0;
  /// What the kernel calls a type that C does not have.
  std::string remark;
  /// Triton's hints. A value that must be equal to a number is not passed on.
  std::uint64_t divisible_by = 0;
  std::optional<std::int64_t> equal_to;
};

/// What Triton fixed when it compiled.
struct FixedLaunch {
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  std::array<std::uint32_t, 3> cluster{1, 1, 1};
  bool cooperative = false;
  bool pdl = false;
  /// Bytes for each block, and alignment.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> scratch;
  std::map<std::string, std::int64_t> constants;
};

struct Signature {
  std::vector<EmbedArgument> arguments;
  std::optional<FixedLaunch> fixed;
};

/// From Kernel::launch. Throws where that is not understood.
Signature triton_signature(const Kernel& kernel);
/// From a declaration or demangled name, such as "f(const float* x, int)". Nothing unless it fits
/// the sizes that the binary has.
std::optional<Signature> declared_signature(std::string_view declaration,
                                            const std::vector<Parameter>& parameters);
/// For a kernel whose types are not known.
Signature sized_signature(const std::vector<Parameter>& parameters);

/// The declaration of a kernel in preprocessed source, or nothing.
std::string_view find_declaration(std::string_view source, const std::string& name);
std::vector<Parameter> ptx_parameters(std::string_view ptx, const std::string& symbol);

}  // namespace kjit
