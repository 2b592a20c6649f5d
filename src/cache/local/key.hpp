#pragma once

#include <map>
#include <string>

#include "util/hash.hpp"
#include "util/secrets.hpp"

namespace kjit::cache {

/// All that is known to go into a step before it runs, as readable tagged fields. What the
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

}  // namespace kjit::cache

namespace kjit {
using cache::Key;
}  // namespace kjit
