#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "util/wire.hpp"

struct XXH3_state_s;

namespace kjit::inline util {

/// An XXH3-128 hash. It tells contents apart and shows damage; it does not resist forgery.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
  KJIT_FIELDS(high, low)

  auto operator<=>(const Digest&) const = default;
  [[nodiscard]] std::string hex() const;
  static std::optional<Digest> from_hex(std::string_view text);
};

Digest hash(std::string_view bytes);

/// The hash of any value that has a wire form.
template <class T>
Digest hash_value(const T& value) {
  return hash(wire::encode(value));
}

/// Gives the same digest as `hash` for bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void add(std::string_view bytes);
  [[nodiscard]] Digest digest() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

/// The SHA-256 in hexadecimal, for the checksums that other tools read.
std::string sha256(std::string_view bytes);

}  // namespace kjit::inline util

template <>
struct std::hash<kjit::Digest> {
  std::size_t operator()(const kjit::Digest& digest) const noexcept { return digest.low; }
};
