#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "util/error.hpp"

namespace kjit::inline util {

/// Where a value stands in a file such as a manifest.
struct Place {
  std::string file;
  std::size_t line = 0;
  /// Such as "sources[1].defines".
  std::string field;

  /// "FILE:LINE: FIELD: WHAT", as a usage error.
  [[nodiscard]] Error error(const std::string& what, const std::string& remedy = {}) const {
    return {Fault::usage,
            file + ":" + std::to_string(line) + ": " + (field.empty() ? "" : field + ": ") + what,
            remedy};
  }
};

/// A string, and where it was written. Whoever read the file keeps the place alive.
struct Text {
  std::string value;
  const Place* place = nullptr;
  /// The value is a -D or -U flag whose macro must stay literal, even for a compiler that splits at
  /// commas.
  bool is_literal = false;
};
using Texts = std::vector<Text>;

}  // namespace kjit::inline util
