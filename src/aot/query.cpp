#include "aot/query.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "aot/index.hpp"
#include "util/error.hpp"

namespace kjit::aot {
namespace {

using Json = nlohmann::ordered_json;

Json parse_params(const std::string& text) {
  // The depth is limited, since printing and comparing JSON are recursive.
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 128) {
      throw Error(Fault::usage, "the parameters are nested deeper than 128");
    }
    return true;
  };
  Json params = Json::parse(text, shallow, false);
  if (!params.is_object()) {
    throw Error(Fault::usage, fmt::format("the parameters are not a JSON object: {:.200}", text));
  }
  return params;
}

std::string print(const Json& value) {
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

}  // namespace

bool is_same_value(const Json& one, const Json& other) {
  if (one.is_object() && other.is_object()) {
    return one.size() == other.size() && std::ranges::all_of(one.items(), [&](const auto& item) {
             return other.contains(item.key()) && is_same_value(item.value(), other[item.key()]);
           });
  }
  return one == other || (!(one.is_number() && other.is_number()) && print(one) == print(other));
}

std::string describe(const Query& query) {
  std::string text = query.name;
  const Json params = parse_params(query.params);
  for (const auto& [key, value] : params.items()) {
    text += fmt::format(" {}={}", key, print(value));
  }
  return text;
}

std::string_view short_name(std::string_view spec) {
  const auto placeholder = std::min(spec.find("{{"), spec.find("{%"));
  const auto stem = spec.substr(0, placeholder);
  return stem == spec ? spec : stem.substr(0, stem.find_last_not_of("_-.") + 1);
}

bool names_spec(std::string_view name, std::string_view spec) {
  return name == spec || (!name.empty() && name == short_name(spec));
}

bool selects(const std::string& glob, const std::string& name, const std::string& spec) {
  const std::string stem(short_name(spec));
  return matches(glob, name) || matches(glob, spec) || (!stem.empty() && matches(glob, stem));
}

Strings differences(const std::string& wanted, const std::string& held) {
  const Json asked = parse_params(wanted);
  const Json have = parse_params(held);
  Strings phrases;
  for (const auto& [key, value] : asked.items()) {
    if (!have.contains(key)) {
      phrases.push_back(fmt::format("it has no parameter '{}'", key));
    } else if (!is_same_value(value, have[key])) {
      phrases.push_back(fmt::format("{} is {}, not {}", key, print(have[key]), print(value)));
    }
  }
  return phrases;
}

Strings contradictions(const std::string& wanted, const std::string& held) {
  const Json asked = parse_params(wanted);
  const Json have = parse_params(held);
  Json shared = Json::object();
  for (const auto& [key, value] : asked.items()) {
    if (have.contains(key)) {
      shared[key] = value;
    }
  }
  return differences(dump_json(shared), held);
}

double numeric_distance(const std::string& wanted, const std::string& held) {
  const Json asked = parse_params(wanted);
  const Json have = parse_params(held);
  double distance = 0;
  for (const auto& [key, value] : asked.items()) {
    if (have.contains(key) && have[key].is_number()) {
      distance += std::abs(have[key].get<double>() - std::strtod(print(value).c_str(), nullptr));
    }
  }
  return distance;
}

Strings varying_params(const std::string& one, const std::string& other) {
  const Json first = parse_params(one);
  const Json second = parse_params(other);
  Strings keys;
  for (const auto& [key, value] : first.items()) {
    if (!second.contains(key) || !is_same_value(value, second[key])) {
      keys.push_back(key);
    }
  }
  return keys;
}

}  // namespace kjit::aot
