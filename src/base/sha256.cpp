// Apart from hash.cpp, so that a program which needs no SHA-256 links no OpenSSL.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace kjit {

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  if (SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), sum.data()) ==
      nullptr) {
    throw Error(Fault::failed, "OpenSSL offers no SHA-256", "check OPENSSL_CONF");
  }
  return fmt::format("{:02x}", fmt::join(sum, ""));
}

}  // namespace kjit
