#include "spec/pick.hpp"

#include <fmt/format.h>

#include "spec/matrix.hpp"
#include "util/log.hpp"

namespace kjit::spec {
namespace {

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
  const auto add_keys = [&](const std::vector<Node>& members) {
    for (const auto& member : members) {
      add_once(known, member.key);
    }
  };
  add_keys(fields.children_of("matrix"));
  add_keys(fields.children_of("params"));
  for (const auto& listed : fields.children_of("variants")) {
    add_keys(listed.children);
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

aot::Point point_for(const Spec& spec, const Value& given) {
  check_known(spec, given);
  Strings missing;
  aot::Point point = aot::choose_point(*spec.choices, given, missing);
  if (!missing.empty()) {
    throw Error(Fault::usage, fmt::format("{} has several variants that fit", spec.name),
                "give " + join(missing, ", "));
  }
  // In a fixed order: first what the spec leaves open, then what overrides a derived value.
  const nlohmann::json sorted(given);
  for (const auto& [key, value] : sorted.items()) {
    if (!point.values.contains(key) && !spec.fields->has_param(key)) {
      point.values[key] = given[key];
      point.novel.push_back(key);
    }
  }
  for (const auto& param : spec.fields->children_of("params")) {
    if (given.contains(param.key) && !point.values.contains(param.key)) {
      point.asked[param.key] = given[param.key];
    }
  }
  return point;
}

Pick pick_of(const Spec& spec, const aot::Point& point, std::string name) {
  Value values = point.values;
  values.update(point.asked);
  Pick pick{spec, std::move(name), values.dump()};
  pick.spec.points = std::make_shared<const std::vector<aot::Point>>(1, point);
  return pick;
}

/// The values that a file may have been asked for with. An index without choices does not tell
/// whether an entry of `params` was overridden.
std::vector<Value> requests_for(const Spec& spec, const Artifact& artifact) {
  const Value held = Value::parse(artifact.params);
  std::vector<Value> requests(artifact.choices ? 1 : 2, Value::object());
  for (const auto& item : held.items()) {
    const std::string& key = item.key();
    const bool is_axis = (*spec.choices)["matrix"].contains(key);
    const bool is_param = spec.fields->has_param(key);
    const bool is_conditional = std::ranges::any_of(
        spec.fields->children_of("when"),
        [&](const Node& condition) { return condition.find("then")->has_param(key); });
    if (artifact.choices ? has(artifact.chosen, key) : is_axis || !(is_param || is_conditional)) {
      requests[0][key] = item.value();
    }
    if (!artifact.choices && (is_axis || is_param || !is_conditional)) {
      requests[1][key] = item.value();
    }
  }
  return requests;
}

std::optional<Pick> pick_by_variant_name(const Spec& spec, const aot::Query& query, const Arch& gpu,
                                         Expander& expander) {
  if (!query.name.starts_with(spec.name.substr(0, spec.name.find('{')))) {
    return std::nullopt;
  }
  for (const auto& point : spec.points ? *spec.points : points_of(*spec.fields)) {
    const Variant variant = expander.preview(spec, point, {gpu});
    if (variant.name != query.name) {
      continue;
    }
    const Strings differing = aot::differences(query.params, variant.params);
    if (differing.empty()) {
      return pick_of(spec, point, variant.name);
    }
    if (!aot::names_spec(query.name, spec.name)) {
      throw Error(Fault::usage, fmt::format("in {}, {}", query.name, join(differing, " and ")),
                  fmt::format("for other values, ask for the spec, '{}'", spec.name));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Pick> pick_variant(const std::vector<Spec>& specs, const aot::Query& query,
                                 const Arch& gpu, Expander& expander) {
  // This also refuses what is no JSON object.
  aot::describe(query);
  std::vector<const Spec*> named;
  for (const auto& spec : specs) {
    if (query.name.empty() || aot::names_spec(query.name, spec.name)) {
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
  const aot::Point point = point_for(*named[0], Value::parse(query.params));
  return pick_of(*named[0], point, expander.preview(*named[0], point, {gpu}).name);
}

std::optional<Pick> pick_artifact(const Spec& spec, const Artifact& artifact, Expander& expander) {
  for (const auto& values : requests_for(spec, artifact)) {
    try {
      const aot::Point point = point_for(spec, values);
      if (expander.preview(spec, point, artifact.archs).name == artifact.name) {
        return pick_of(spec, point, artifact.name);
      }
    } catch (const Error& error) {
      log::debug("{}: {}", artifact.name, error.what());
    }
  }
  return std::nullopt;
}

}  // namespace kjit::spec
