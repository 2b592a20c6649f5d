#pragma once

#include <optional>
#include <vector>

#include "toolchain/backend.hpp"

namespace kjit {

/// What is left of a unit after preprocessing. Units with equal fingerprints and equal flags, apart
/// from the preprocessor's own, compile to the same bytes.
struct Fingerprint {
  /// Of all passes, without the markers of a batch.
  Digest text;
  /// Of each marker's expression.
  std::vector<Digest> markers;
};

/// Line numbers and spacing count only where the result could record them. Nothing where the text
/// is not all that the compiler would read. `is_final` says that the compiler sees only the text,
/// as nvcc's does; otherwise the text must keep its #define lines, for the sake of pragmas.
std::optional<Fingerprint> fingerprint(const Strings& passes, const Unit& unit, bool is_final);

/// The flags that still matter after preprocessing.
Strings flags_after_preprocessing(const Strings& flags);

}  // namespace kjit
