#pragma once

#include <cstring>
#include <string_view>

namespace kjit::binary {

/// A little-endian value; zero past the end.
template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  T value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

}  // namespace kjit::binary
