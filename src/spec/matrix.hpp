#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "aot/choices.hpp"
#include "spec/node.hpp"
#include "util/text.hpp"

namespace kjit::spec {

/// Counts the points of a spec or a source without expanding them. Throws at kVariantLimit.
std::uint64_t count_points(const Node& fields);
/// The cross product of `matrix`, the last axis fastest, and then `variants`.
std::vector<aot::Point> points_of(const Node& fields);

/// A lower bound on one variant's units: a glob counts as one, and a source with `archs` as none.
std::uint64_t count_units(const Node& fields);
/// Throws where `units` reaches kVariantLimit.
void check_unit_count(const Node& fields, std::uint64_t units);
aot::Choices choices_of(const Node& fields);

/// Whether a value is the pattern, has the members of it, or is one of its list.
bool fits(const Node& pattern, const Value& value);
/// Whether an object of `exclude` describes the values. A list stands for any of its members.
bool describes(const Node& pattern, const Value& values);

/// `stem` with the values appended, as a plain file name that no other values give.
std::string name_after(const std::string& stem, const Value& values);

}  // namespace kjit::spec
