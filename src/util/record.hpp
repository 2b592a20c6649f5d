#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "util/wire.hpp"

// A wire value as it lies on disk: "kjit", the format's version as one byte, the length of the
// body as 16 hexadecimal digits, a checksum of version and body as 32, and the body.

namespace kjit::inline util::record {

constexpr std::uint8_t kVersion = 1;
constexpr std::size_t kHeadSize = 53;

std::string wrap(std::string_view body, std::uint8_t version = kVersion);
/// The size of the whole record that starts with `head`, or 0 where none does.
std::size_t size(std::string_view head);
/// The body of the record at the start of `bytes`; nothing if it is damaged. Throws for an intact
/// record of a newer format, naming `path`.
std::optional<std::string_view> unwrap(std::string_view bytes, std::string_view path);

template <class T>
std::string encode(const T& value) {
  return wrap(wire::encode(value));
}

template <class T>
std::optional<T> decode(const std::optional<std::string>& bytes, std::string_view path) {
  const auto body = bytes ? unwrap(*bytes, path) : std::nullopt;
  return body ? wire::decode<T>(*body) : std::nullopt;
}

}  // namespace kjit::inline util::record
