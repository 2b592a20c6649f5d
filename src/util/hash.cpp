#include "util/hash.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <charconv>

namespace kjit::inline util {

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

std::optional<Digest> Digest::from_hex(std::string_view text) {
  if (text.size() != 32 || text.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  Digest digest;
  std::from_chars(text.data(), text.data() + 16, digest.high, 16);
  std::from_chars(text.data() + 16, text.data() + 32, digest.low, 16);
  return digest;
}

Digest hash(std::string_view bytes) {
  const auto value = XXH3_128bits(bytes.data(), bytes.size());
  return {value.high64, value.low64};
}

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) { XXH3_128bits_reset(state_.get()); }

void Hasher::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

Digest Hasher::digest() const {
  const auto value = XXH3_128bits_digest(state_.get());
  return {value.high64, value.low64};
}

}  // namespace kjit::inline util
