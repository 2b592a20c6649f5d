#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/signature.hpp"

// A kernel's parameters as C types.

namespace kjit::embed {

struct Argument {
  /// "$" stands for the embedding's prefix.
  std::string type;
  std::string name;
  /// The caller gives the address of the value, which has this many bytes; 0 for the value itself.
  std::size_t bytes_at_address = 0;
  /// What the kernel calls a type that C does not have.
  std::string remark;
  /// Triton's hints. A value that must be equal to a number is not passed on.
  std::uint64_t divisible_by = 0;
  std::optional<std::int64_t> equal_to;
};

struct Signature {
  std::vector<Argument> arguments;
  std::optional<binary::TritonLaunch> fixed;
};

/// From Kernel::launch. Throws where that is not understood.
Signature triton_signature(const binary::Kernel& kernel);
/// From a declaration or demangled name, such as "f(const float* x, int)". Nothing unless it fits
/// the sizes that the binary has.
std::optional<Signature> declared_signature(std::string_view declaration,
                                            const binary::Parameters& parameters);
/// For a kernel whose types are not known.
Signature sized_signature(const binary::Parameters& parameters);

/// The declaration of a kernel in preprocessed source, or nothing.
std::string_view find_declaration(std::string_view source, const std::string& name);

}  // namespace kjit::embed
