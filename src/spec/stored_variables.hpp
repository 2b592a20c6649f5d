#pragma once

#include <set>
#include <string>

#include "spec/variant.hpp"
#include "util/environment.hpp"

namespace kjit::spec {

/// The variables that specs use, as far as they may be stored for a later `kjit status`.
class StoredVariables {
 public:
  /// Call this after `variant` has been read from `fields`, with all variables used so far. It
  /// registers the secrets among them, so that keys and messages hide those.
  void add(const Variables& used, const Node& fields, const Variant& variant);

  [[nodiscard]] const Variables& values() const { return values_; }

 private:
  std::set<std::string> seen_;
  Variables values_;
};

}  // namespace kjit::spec
