#include "spec/pick.hpp"

#include <fmt/format.h>

#include "spec/matrix.hpp"

namespace kjit {
namespace {

/// As the parameters of a query compare.
bool is_same_value(const Value& one, const Value& other) {
  return differences(Value{{"v", one}}.dump(), Value{{"v", other}}.dump()).empty();
}

bool placeholder_names(const Node& node, const std::string& word) {
  const std::string text = node.key + " " + (node.value.is_string() ? node.text() : "");
  // A template's own text is not at hand.
  if (text.ends_with(".inja") || text.ends_with(".jinja")) {
    return word.empty();
  }
  for (auto at = text.find(word, text.find('{')); !word.empty() && at != std::string::npos;
       at = text.find(word, at + 1)) {
    if (!is_word(text[at - 1]) && !is_word(text[at + word.size()])) {
      return true;
    }
  }
  return std::ranges::any_of(node.children,
                             [&](const Node& child) { return placeholder_names(child, word); });
}

void check_known(const Spec& spec, const Value& given) {
  const Node& fields = *spec.fields;
  Strings known;
  std::vector<const Node*> owners{fields.find("matrix"), fields.find("params")};
  for (const auto& listed : fields.children_of("variants")) {
    owners.push_back(&listed);
  }
  for (const Node* owner : owners) {
    for (std::size_t i = 0; owner != nullptr && i < owner->children.size(); ++i) {
      add_once(known, owner->children[i].key);
    }
  }
  // A spec without a matrix may leave its parameters to whoever asks.
  const bool is_open = fields.find("matrix") == nullptr && fields.find("variants") == nullptr;
  for (const auto& [key, value] : given.items()) {
    const bool is_free = is_open &&
                         !is_one_of(key, {"name", "vendor", "arch", "toolkit_version"}) &&
                         (placeholder_names(fields, key) || placeholder_names(fields, ""));
    if (!has(known, key) && !is_free) {
      const std::string guess = suggest(key, known);
      throw Error(Fault::usage, fmt::format("{} has no parameter '{}'", spec.name, key),
                  !guess.empty() || known.empty() ? guess : "it has " + join(known, ", "));
    }
  }
}

/// The point of the spec's own that the values single out, if there is one.
std::optional<Point> own_point(const Spec& spec, const Value& given) {
  std::vector<Point> fitting = points_of(*spec.fields);
  std::erase_if(fitting, [&](const Point& point) {
    return !std::ranges::all_of(given.items(), [&](const auto& item) {
      return point.values.contains(item.key()) &&
             (point.values[item.key()] == item.value() ||
              is_same_value(point.values[item.key()], item.value()));
    });
  });
  // One that is listed is not subject to `exclude`.
  for (auto point = fitting.rbegin(); point != fitting.rend(); ++point) {
    if (fitting.size() == 1 || point->values.size() == given.size()) {
      return *point;
    }
  }
  return std::nullopt;
}

/// The matrix's axes in their order, then the parameters that all listed variants have.
Point new_point(const Spec& spec, const Value& given) {
  const Node& fields = *spec.fields;
  Value axes =
      fields.find("matrix") == nullptr ? Value::object() : fields.find("matrix")->to_value();
  const auto& listed = fields.children_of("variants");
  for (const auto& variant : axes.empty() ? listed : std::vector<Node>{}) {
    for (const auto& member : variant.children) {
      if (std::ranges::all_of(listed, [&](const Node& other) { return other.find(member.key); })) {
        axes[member.key].push_back(member.to_value());
      }
    }
  }
  Point point;
  Strings missing;
  for (const auto& [key, values] : axes.items()) {
    const auto is_meant = [&, name = key](const Value& value) {
      return is_same_value(value, given.contains(name) ? given[name] : values[0]);
    };
    if (const auto own = std::ranges::find_if(values, is_meant); own == values.end()) {
      point.values[key] = given[key];
      point.novel.push_back(key);
    } else if (given.contains(key) || std::ranges::all_of(values, is_meant)) {
      point.values[key] = *own;
    } else {
      missing.push_back(fmt::format("{} (such as {})", key, values[0].dump()));
    }
  }
  if (!missing.empty()) {
    throw Error(Fault::usage, fmt::format("{} has several variants that fit", spec.name),
                "give " + join(missing, ", "));
  }
  return point;
}

Point point_for(const Spec& spec, const Value& given, const Arch& gpu, Expander& expander) {
  check_known(spec, given);
  if (const auto own = own_point(spec, given)) {
    return *own;
  }
  Point point = new_point(spec, given);
  if (const auto own = own_point(spec, point.values); own && own->values == point.values) {
    point = *own;
  }
  // In a fixed order: first what the spec leaves open, then what overrides a derived value.
  const nlohmann::json sorted(given);
  const Node* derived = spec.fields->find("params");
  for (const auto& [key, value] : sorted.items()) {
    if (!point.values.contains(key) && (derived == nullptr || derived->find(key) == nullptr)) {
      point.values[key] = given[key];
      point.novel.push_back(key);
    }
  }
  for (const auto& param : spec.fields->children_of("params")) {
    const std::string& key = param.key;
    if (!given.contains(key) || point.values.contains(key)) {
      continue;
    }
    const Value usual = Value::parse(expander.outline(spec, point, gpu).params);
    if (!usual.contains(key) || !is_same_value(usual[key], given[key])) {
      point.values[key] = given[key];
      point.novel.push_back(key);
    }
  }
  return point;
}

Pick pick_of(const Spec& spec, const Point& point, std::string name) {
  Pick pick{spec, std::move(name), point.values.dump()};
  pick.spec.points = std::make_shared<const std::vector<Point>>(1, point);
  return pick;
}

std::optional<Pick> pick_by_variant_name(const Spec& spec, const Query& query, const Arch& gpu,
                                         Expander& expander) {
  if (!query.name.starts_with(spec.name.substr(0, spec.name.find('{')))) {
    return std::nullopt;
  }
  for (const auto& point : spec.points ? *spec.points : points_of(*spec.fields)) {
    const Variant variant = expander.outline(spec, point, gpu);
    if (variant.name != query.name) {
      continue;
    }
    const Strings differing = differences(query.params, variant.params);
    if (differing.empty()) {
      return pick_of(spec, point, variant.name);
    }
    if (!names_spec(query.name, spec.name)) {
      throw Error(Fault::usage, fmt::format("in {}, {}", query.name, join(differing, " and ")),
                  fmt::format("for other values, ask for the spec, '{}'", spec.name));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Pick> pick_variant(const std::vector<Spec>& specs, const Query& query,
                                 const Arch& gpu, Expander& expander) {
  // This also refuses what is no JSON object.
  describe(query);
  std::vector<const Spec*> named;
  for (const auto& spec : specs) {
    if (query.name.empty() || names_spec(query.name, spec.name)) {
      named.push_back(&spec);
    } else if (auto pick = pick_by_variant_name(spec, query, gpu, expander);
               pick && (has(spec.vendors, gpu.vendor()) || specs.size() == 1)) {
      return pick;
    }
  }
  // Specs may share a name across vendors, and a stem with any other.
  const auto narrow = [&](const auto& keeps) {
    if (std::ranges::any_of(named, keeps)) {
      std::erase_if(named, std::not_fn(keeps));
    }
  };
  narrow([&](const Spec* spec) { return has(spec->vendors, gpu.vendor()); });
  narrow([&](const Spec* spec) { return spec->name == query.name; });
  if (named.size() > 1) {
    throw Error(Fault::usage,
                fmt::format("'{}' could mean the spec '{}' or '{}'", query.name, named[0]->name,
                            named[1]->name),
                "give the name as it is written");
  }
  if (named.empty()) {
    return std::nullopt;
  }
  const Point point = point_for(*named[0], Value::parse(query.params), gpu, expander);
  return pick_of(*named[0], point, expander.outline(*named[0], point, gpu).name);
}

std::string chosen_params(const Spec& spec, const std::string& params) {
  Value values = Value::parse(params);
  const Node* matrix = spec.fields->find("matrix");
  std::vector<const Node*> owners{spec.fields.get()};
  for (const auto& condition : spec.fields->children_of("when")) {
    owners.push_back(condition.find("then"));
  }
  for (const Node* owner : owners) {
    for (const auto& param : owner->children_of("params")) {
      if (matrix == nullptr || matrix->find(param.key) == nullptr) {
        values.erase(param.key);
      }
    }
  }
  return values.dump();
}

}  // namespace kjit
