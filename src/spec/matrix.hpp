#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "spec/node.hpp"

namespace kjit {

/// One combination of a matrix.
struct Point {
  Value values = Value::object();
  /// Given in `variants`, where `exclude` does not reach.
  bool listed = false;
  /// The values that lie outside the spec's own. The name shows them, so that it is no other's.
  Strings novel;
};

/// Of a spec or a source, without expanding anything. Throws at the limit.
std::uint64_t count_points(const Node& fields);
/// The cross product of `matrix`, the last axis fastest, and then `variants`.
std::vector<Point> points_of(const Node& fields);

/// Whether an object of `exclude` describes the values. A list stands for any of its members.
bool describes(const Node& pattern, const Value& values);

/// `stem` with the values appended, as a plain file name that no other values give.
std::string name_after(const std::string& stem, const Value& values);

}  // namespace kjit
