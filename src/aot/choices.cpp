#include "aot/choices.hpp"

#include <fmt/format.h>

#include "aot/index.hpp"
#include "aot/query.hpp"
#include "util/path.hpp"

namespace kjit::aot {
namespace {

using Json = nlohmann::ordered_json;

/// The member of an axis that a value stands for, or null.
const Json* member_like(const Json& axis, const Json& value) {
  const auto is_alike = [&](const Json& own) { return is_same_value(own, value); };
  const auto exact = std::ranges::find(axis, value);
  const auto found = exact != axis.end() ? exact : std::ranges::find_if(axis, is_alike);
  return found == axis.end() ? nullptr : &*found;
}

bool has_values(const Json& point, const Json& values) {
  return std::ranges::all_of(values.items(), [&](const auto& item) {
    const auto own = point.find(item.key());
    return own != point.end() && is_same_value(*own, item.value());
  });
}

Point point_on(const Json& axes, const Json& given, Strings& missing) {
  Point point;
  for (const auto& [key, axis] : axes.items()) {
    const Json& first = axis[0];
    if (given.contains(key)) {
      const Json* own = member_like(axis, given[key]);
      point.values[key] = own == nullptr ? given[key] : *own;
      if (own == nullptr) {
        point.novel.push_back(key);
      }
    } else if (std::ranges::all_of(axis,
                                   [&](const Json& own) { return is_same_value(own, first); })) {
      point.values[key] = first;
    } else {
      missing.push_back(fmt::format("{} (such as {})", key, dump_json(first)));
    }
  }
  return point;
}

/// The listed point that has just these values, or the only point of all that has them.
std::optional<Point> listed_point(const Json& choices, const Json& values) {
  const Json& matrix = choices["matrix"];
  const Json* fitting = nullptr;
  std::size_t count = 0;
  for (const auto& point : choices["variants"]) {
    if (has_values(point, values)) {
      if (point.size() == values.size()) {
        return Point{point, true};
      }
      fitting = &point;
      ++count;
    }
  }
  const bool is_in_matrix =
      !matrix.empty() && std::ranges::all_of(values.items(), [&](const auto& item) {
        return matrix.contains(item.key()) &&
               member_like(matrix[item.key()], item.value()) != nullptr;
      });
  return count == 1 && !is_in_matrix ? std::optional(Point{*fitting, true}) : std::nullopt;
}

/// The matrix, or without one, the parameters that all listed variants have.
Json axes_of(const Json& choices) {
  const Json& listed = choices["variants"];
  if (!choices["matrix"].empty() || listed.empty()) {
    return choices["matrix"];
  }
  Json axes = Json::object();
  for (const auto& item : listed[0].items()) {
    const auto has_key = [&](const Json& point) { return point.contains(item.key()); };
    if (std::ranges::all_of(listed, has_key)) {
      for (const auto& point : listed) {
        axes[item.key()].push_back(point[item.key()]);
      }
    }
  }
  return axes;
}

/// Whether the artifact's name shows that `key` was overridden with `value`. For an index without
/// choices, that is the only sign of an override.
bool name_shows(const Artifact& artifact, const std::string& key, const Json& value) {
  const std::string word = "_" + key + "_";
  const std::string text = value.is_string() ? value.get<std::string>() : dump_json(value);
  const std::string plain = path::plain_name(word + text).substr(0, word.size() + text.size());
  return contains(artifact.spec, "{") && !contains(artifact.spec, word) &&
         contains(artifact.name + "_", value.is_structured() ? word : plain + "_");
}

}  // namespace

Point choose_point(const Json& choices, const Json& given, Strings& missing) {
  Json known = Json::object();
  for (const auto& item : given.items()) {
    const auto has_key = [&](const Json& values) { return values.contains(item.key()); };
    if (has_key(choices["matrix"]) || std::ranges::any_of(choices["variants"], has_key)) {
      known[item.key()] = item.value();
    }
  }
  if (auto listed = listed_point(choices, known)) {
    return std::move(*listed);
  }
  Point point = point_on(axes_of(choices), known, missing);
  auto listed = listed_point(choices, point.values);
  return listed && listed->values.size() == point.values.size() ? std::move(*listed) : point;
}

bool are_choices(const Json& value) {
  return value.contains("matrix") && value["matrix"].is_object() && value.contains("variants") &&
         value["variants"].is_array() &&
         std::ranges::all_of(value["matrix"],
                             [](const Json& axis) { return axis.is_array() && !axis.empty(); }) &&
         std::ranges::all_of(value["variants"], &Json::is_object);
}

bool is_meant_by(const Artifact& artifact, const std::string& params, Strings& missing) {
  const Json given = Json::parse(params);
  const Json held = Json::parse(artifact.params);
  if (!artifact.choices) {
    return std::ranges::all_of(held.items(), [&](const auto& item) {
      return given.contains(item.key()) || !name_shows(artifact, item.key(), item.value());
    });
  }
  const Point point = choose_point(*artifact.choices, given, missing);
  return missing.empty() && has_values(held, point.values) &&
         std::ranges::all_of(artifact.chosen, [&](const std::string& key) {
           return given.contains(key) || point.values.contains(key);
         });
}

}  // namespace kjit::aot
