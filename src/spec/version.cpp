#include "spec/version.hpp"

#include "util/text.hpp"

namespace kjit::spec {
namespace {

struct Bound {
  std::string_view relation;
  std::vector<std::uint64_t> version;
};

/// Returns the bounds of a version range; none where it is malformed.
std::vector<Bound> parse_range(std::string_view range) {
  std::vector<Bound> bounds;
  for (auto piece : split(range, ",")) {
    piece = trim(piece);
    Bound bound{piece.substr(0, piece.find_first_not_of("<>=!")), {}};
    for (const auto component : split(trim(piece.substr(bound.relation.size())), ".")) {
      const auto number = parse_number(component);
      if (!number) {
        return {};
      }
      bound.version.push_back(*number);
    }
    if (bound.version.empty() ||
        !is_one_of(bound.relation, {"", "=", "==", "!=", "<", "<=", ">", ">="})) {
      return {};
    }
    bounds.push_back(bound);
  }
  return bounds;
}

}  // namespace

bool is_version_range(std::string_view range) { return !parse_range(range).empty(); }

bool version_within(std::string_view version, std::string_view range) {
  return std::ranges::all_of(parse_range(range), [&](const Bound& bound) {
    std::vector<std::uint64_t> own;
    for (const auto component : split(version, ".-")) {
      own.push_back(parse_number(component).value_or(0));
    }
    own.resize(bound.version.size());
    if (own == bound.version) {
      return !is_one_of(bound.relation, {"!=", "<", ">"});
    }
    return bound.relation == "!=" || bound.relation.starts_with(own < bound.version ? '<' : '>');
  });
}

}  // namespace kjit::spec
