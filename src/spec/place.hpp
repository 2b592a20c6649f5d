#pragma once

#include <cstddef>
#include <string>

#include "base/error.hpp"

namespace kjit {

/// Where a value stands in a manifest.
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

}  // namespace kjit
