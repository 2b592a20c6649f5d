#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/signature.hpp"

// A kernel's parameters as C types.

namespace kjit::embed {

struct Argument {
  /// The C type, in which "$" stands for the embedding's prefix.
  std::string type;
  std::string name;
  /// The size of a value that the caller passes by address; 0 if it is passed by value.
  std::size_t bytes_at_address = 0;
  /// The kernel's own name for the type, where C lacks that type.
  std::string remark;
  /// Triton's specialisation hints. An argument with `equal_to` is checked, and not passed to the
  /// kernel.
  std::uint64_t divisible_by = 0;
  std::optional<std::int64_t> equal_to;
};

struct Signature {
  std::vector<Argument> arguments;
  std::optional<binary::TritonLaunch> fixed;
};

/// A Triton kernel's signature, from Kernel::launch. Throws where that cannot be parsed.
Signature triton_signature(const binary::Kernel& kernel);
/// The signature in a declaration or demangled name, such as "f(const float* x, int)". Nothing
/// unless it fits the parameter sizes in the binary.
std::optional<Signature> declared_signature(std::string_view declaration,
                                            const binary::Parameters& parameters);
/// A signature from the parameter sizes alone, for a kernel whose types are not known.
Signature sized_signature(const binary::Parameters& parameters);

/// The declaration of a kernel in preprocessed source, or nothing.
std::string_view find_declaration(std::string_view source, const std::string& name);

}  // namespace kjit::embed
