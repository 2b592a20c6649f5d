#include "spec/matrix.hpp"

#include <fmt/format.h>

#include "spec/expression.hpp"
#include "spec/manifest.hpp"
#include "util/path.hpp"

namespace kjit::spec {
namespace {

void append_words(const Value& value, std::string& words) {
  if (!value.is_structured()) {
    words += "_" + (value.is_null() ? "null" : print(value));
    return;
  }
  for (const auto& part : value) {
    append_words(part, words);
  }
}

}  // namespace

std::uint64_t count_points(const Node& fields) {
  const auto& axes = fields.children_of("matrix");
  const std::size_t listed = fields.children_of("variants").size();
  double count = axes.empty() && listed > 0 ? 0 : 1;
  for (const auto& axis : axes) {
    count *= static_cast<double>(axis.children.size());
  }
  count += static_cast<double>(listed);
  if (count >= kVariantLimit) {
    fields.find(axes.empty() ? "variants" : "matrix")
        ->refuse(fmt::format("this gives {:.15g} variants, and the limit is fewer than {}", count,
                             kVariantLimit),
                 "list the ones you need in 'variants'");
  }
  return static_cast<std::uint64_t>(count);
}

std::vector<aot::Point> points_of(const Node& fields) {
  const auto& listed = fields.children_of("variants");
  std::vector<aot::Point> points(count_points(fields) - listed.size());
  std::size_t stride = points.size();
  for (const auto& axis : fields.children_of("matrix")) {
    const Value values = axis.to_value();
    stride /= values.size();
    for (std::size_t i = 0; i < points.size(); ++i) {
      points[i].values[axis.key] = values[i / stride % values.size()];
    }
  }
  for (const auto& variant : listed) {
    points.push_back({variant.to_value(), true});
  }
  return points;
}

std::uint64_t count_units(const Node& fields) {
  std::uint64_t units = 0;
  for (const auto& source : fields.children_of("sources")) {
    units += source.find("archs") != nullptr    ? 0
             : source.find("matrix") == nullptr ? 1
                                                : count_points(source);
  }
  return units;
}

void check_unit_count(const Node& fields, std::uint64_t units) {
  if (const Node* sources = fields.find("sources"); units >= kVariantLimit) {
    (sources == nullptr ? fields : *sources)
        .refuse(fmt::format("with these the build has at least {} units to compile, and the limit "
                            "is fewer than {}",
                            units, kVariantLimit),
                "make the matrices smaller, or build the specs in several commands");
  }
}

aot::Choices choices_of(const Node& fields) {
  const Node* matrix = fields.find("matrix");
  const Node* listed = fields.find("variants");
  return std::make_shared<const Value>(
      Value{{"matrix", matrix == nullptr ? Value::object() : matrix->to_value()},
            {"variants", listed == nullptr ? Value::array() : listed->to_value()}});
}

bool fits(const Node& pattern, const Value& value) {
  if (pattern.value.is_object() && value.is_object()) {
    return std::ranges::all_of(pattern.children, [&](const Node& member) {
      return value.contains(member.key) && fits(member, value[member.key]);
    });
  }
  return pattern.to_value() == value ||
         (pattern.value.is_array() && !value.is_array() &&
          std::ranges::any_of(pattern.children,
                              [&](const Node& choice) { return fits(choice, value); }));
}

bool describes(const Node& pattern, const Value& values) {
  for (const auto& member : pattern.children) {
    if (!values.contains(member.key)) {
      member.refuse(fmt::format("there is no parameter '{}'", member.key),
                    suggest(member.key, keys_of(values)));
    }
  }
  return fits(pattern, values);
}

std::string name_after(const std::string& stem, const Value& values) {
  constexpr std::size_t kLongest = 100;
  std::string words;
  for (const auto& [key, value] : values.items()) {
    words += "_" + key;
    append_words(value, words);
  }
  std::string name = stem + path::plain_name(words);
  if (name.size() <= kLongest || words.empty()) {
    return name;
  }
  // Cutting within the stem could split a UTF-8 character.
  return name.substr(0, std::max(stem.size(), kLongest - 13)) + "_" +
         hash(words).hex().substr(0, 12);
}

}  // namespace kjit::spec
