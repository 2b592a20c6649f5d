// OpenSSL's plain SHA-256 calls need none of its providers or configuration, so that libkjit can
// take just their few objects from the static library.
#define OPENSSL_SUPPRESS_DEPRECATED

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

#include "util/hash.hpp"

namespace kjit::inline util {

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, bytes.data(), bytes.size());
  SHA256_Final(sum.data(), &state);
  // fmt::join would need more of fmt's compiled part than libkjit has.
  std::string text;
  for (const unsigned char byte : sum) {
    text += fmt::format("{:02x}", byte);
  }
  return text;
}

}  // namespace kjit::inline util
