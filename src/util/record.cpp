#include "util/record.hpp"

#include <fmt/format.h>

#include <charconv>

#include "util/error.hpp"
#include "util/hash.hpp"

namespace kjit::inline util::record {
namespace {

std::string head(std::string_view body, std::uint8_t version) {
  Digest checksum = hash(body);
  checksum.low ^= version;
  return fmt::format("kjit{}{:016x}{}", static_cast<char>(version), body.size(), checksum.hex());
}

}  // namespace

std::string wrap(std::string_view body, std::uint8_t version) {
  return head(body, version).append(body);
}

std::size_t size(std::string_view head) {
  if (head.size() < kHeadSize || !head.starts_with("kjit")) {
    return 0;
  }
  std::uint32_t length = 0;
  const auto result = std::from_chars(head.data() + 5, head.data() + 21, length, 16);
  return result.ec == std::errc() ? kHeadSize + length : 0;
}

std::optional<std::string_view> unwrap(std::string_view bytes, std::string_view path) {
  const std::size_t whole = size(bytes);
  if (whole == 0 || whole > bytes.size()) {
    return std::nullopt;
  }
  const auto version = static_cast<std::uint8_t>(bytes[4]);
  const auto body = bytes.substr(kHeadSize, whole - kHeadSize);
  if (!bytes.starts_with(head(body, version))) {
    return std::nullopt;
  }
  if (version > kVersion) {
    throw Error(Fault::usage,
                fmt::format("{} has format {}, which is newer than this kjit reads ({})", path,
                            version, kVersion),
                "upgrade kjit, or use another directory");
  }
  return body;
}

}  // namespace kjit::inline util::record
