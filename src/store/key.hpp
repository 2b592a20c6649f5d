#pragma once

#include <map>
#include <string>

#include "base/hash.hpp"
#include "base/secrets.hpp"

namespace kjit {

/// All that is known to go into an action before it runs, as readable tagged fields. What the
/// compiler then finds for itself is in the entry's Inputs.
struct Key {
  std::map<std::string, std::string> fields;
  KJIT_FIELDS(fields)

  /// An empty value is left out, so that a new kind of field keeps older keys valid.
  void add(const std::string& tag, std::string value) {
    if (!value.empty()) {
      fields[tag] = digest_secrets(std::move(value));
    }
  }
  [[nodiscard]] Digest digest() const { return hash_value(fields); }
};

}  // namespace kjit
