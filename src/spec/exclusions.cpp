#include "spec/exclusions.hpp"

#include <fmt/format.h>

#include <map>

#include "spec/expression.hpp"
#include "spec/matrix.hpp"
#include "util/signals.hpp"

namespace kjit::spec {
namespace {

/// Whether a pattern for something that only a build knows has a possible value.
bool is_possible(const std::string& key, const Node& pattern) {
  if (!is_one_of(key, {"arch", "vendor", "toolkit_version"})) {
    return true;
  }
  if (pattern.value.is_array()) {
    return std::ranges::any_of(pattern.children,
                               [&](const Node& choice) { return is_possible(key, choice); });
  }
  if (!pattern.value.is_string()) {
    return false;
  }
  const std::string& text = pattern.text();
  try {
    return key == "arch"     ? has(target::names_of(target::parse_arch(text)), text)
           : key == "vendor" ? is_one_of(text, {"cuda", "rocm"})
                             : text.find_first_of("<>=*, ") == std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

/// The matrix points that `exclude` applies to, with the values that are the same in every build.
class Combinations {
 public:
  Combinations(const Node& fields, Renderer& renderer) : fields_(fields), renderer_(renderer) {}

  bool may_match(const Node& rule) {
    // Such an expression also guards against values outside the matrix, which lookups can ask for.
    if (rule.value.is_string() &&
        std::ranges::any_of(Strings{"<", ">", "%", "divisibleBy", "exists", "default"},
                            [&](const auto& word) { return contains(rule.text(), word); })) {
      return true;
    }
    if (!points_) {
      points_ = points_of(fields_);
    }
    return std::ranges::any_of(*points_, [&](const aot::Point& point) {
      stop_if_interrupted();
      return !point.listed && may_match(rule, point);
    });
  }

 private:
  bool may_match(const Node& rule, const aot::Point& point) {
    const auto allows = [&](const Value& values) {
      return std::ranges::all_of(rule.children, [&](const Node& member) {
        return !values.contains(member.key) || fits(member, values[member.key]);
      });
    };
    if (!allows(point.values)) {
      return false;
    }
    const Scope scope = scope_of(point);
    try {
      return rule.value.is_string()
                 ? renderer_.holds(rule, scope)
                 : allows(scope) && std::ranges::all_of(rule.children, [&](const Node& member) {
                     return scope.contains(member.key) || is_possible(member.key, member);
                   });
    } catch (const Error&) {
      // The rule needs a value that only a build knows, or has an error that the build reports.
      return true;
    }
  }

  Scope scope_of(const aot::Point& point) {
    Scope scope(point.values);
    const auto resolve = [&](const std::string& key, const Node& node) {
      try {
        scope[key] = Scope(renderer_.evaluate(node, scope));
      } catch (const Error&) {
        scope.erase(key);
      }
    };
    for (const auto& param : fields_.children_of("params")) {
      const auto sets_it = [&](const Node& when) {
        return when.find("then")->has_param(param.key);
      };
      if (!scope.contains(param.key) &&
          std::ranges::none_of(fields_.children_of("when"), sets_it)) {
        resolve(param.key, param);
      }
    }
    if (const Node& name = *fields_.find("name"); !scope.contains("name")) {
      resolve("name", name);
      if (scope.contains("name")) {
        scope["name"] = contains(name.text(), "{") ? print(scope["name"])
                                                   : name_after(name.text(), point.values);
      }
    }
    return scope;
  }

  const Node& fields_;
  Renderer& renderer_;
  std::optional<std::vector<aot::Point>> points_;
};

/// Tracks which rules can match. It is keyed by place, since the specs of a manifest share the
/// rules of its defaults.
class Matches {
 public:
  void note(const Node& node, bool may_match, const std::string& remedy) {
    const auto [entry, is_new] = remedies_.try_emplace(node.place.get(), remedy);
    if (is_new) {
      nodes_.push_back(&node);
    }
    if (may_match) {
      entry->second.reset();
    }
  }

  void refuse_unmatched() const {
    for (const Node* node : nodes_) {
      if (const auto& remedy = remedies_.at(node->place.get())) {
        node->refuse(fmt::format("{:.200} can match nothing", node->to_value().dump()), *remedy);
      }
    }
  }

 private:
  std::vector<const Node*> nodes_;
  /// The remedy for each rule that has matched nothing so far; nothing once it may match.
  std::map<const Place*, std::optional<std::string>> remedies_;
};

void note_values(const Node& member, const Node& fields, Matches& matches) {
  const Node* matrix = fields.find("matrix");
  const Node* axis = matrix == nullptr ? nullptr : matrix->find(member.key);
  const Value values = axis == nullptr ? Value::array() : axis->to_value();
  const std::string remedy =
      axis == nullptr
          ? "give one whole name or version, with no glob or range"
          : fmt::format("the matrix gives {} the values {:.200}", member.key, values.dump());
  const auto note = [&](const Node& pattern) {
    const auto is_fit = [&](const Value& value) { return fits(pattern, value); };
    const bool may_match = axis != nullptr
                               ? std::ranges::any_of(values, is_fit)
                               : fields.has_param(member.key) || is_possible(member.key, pattern);
    matches.note(pattern, may_match, remedy);
  };
  note(member);
  if (member.value.is_array() && std::ranges::none_of(values, &Value::is_array)) {
    std::ranges::for_each(member.children, note);
  }
}

}  // namespace

void check_exclusions(const std::vector<Spec>& specs) {
  std::optional<Renderer> renderer;
  Matches matches;
  for (const auto& spec : specs) {
    const Node& fields = *spec.fields;
    if (fields.find("exclude") == nullptr) {
      continue;
    }
    Combinations combinations(fields, renderer ? *renderer : renderer.emplace());
    for (const auto& rule : fields.children_of("exclude")) {
      for (const auto& member : rule.children) {
        note_values(member, fields, matches);
      }
      matches.note(rule, combinations.may_match(rule),
                   "correct or remove it; `exclude` reaches the matrix, and not `variants`");
    }
  }
  matches.refuse_unmatched();
}

}  // namespace kjit::spec
