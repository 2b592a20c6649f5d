#include "aot/workload.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "aot/index.hpp"
#include "util/disk.hpp"
#include "util/error.hpp"
#include "util/lock.hpp"
#include "util/path.hpp"
#include "util/secrets.hpp"

namespace kjit::aot {
namespace {

using Json = nlohmann::ordered_json;

Json read_recorded(const std::string& file) {
  const std::string text = stamp_of_entry(file) ? read_file(file) : "";
  if (trim(text).empty()) {
    return Json::array();
  }
  Json root = Json::parse(text, nullptr, false, true);
  if (!root.is_object() || root.size() != 2 || root["version"] != 1 ||
      !root["recorded"].is_array()) {
    throw Error(Fault::usage, fmt::format("{} is not a record of variants", file),
                "set KJIT_RECORD to a new file");
  }
  return std::move(root["recorded"]);
}

/// The form in which recorded variants are compared. It ignores the order of parameters, and the
/// text of a spec that has no file.
nlohmann::json identity_of(const Json& entry) {
  nlohmann::json identity(entry);
  if (identity.is_object()) {
    identity.erase("definition");
  }
  return identity;
}

/// Removes logins and queries from "url" members. A URL that uses variables holds no secret itself,
/// and is kept.
void drop_url_secrets(Json& value) {
  for (const auto& [key, member] : value.items()) {
    if (member.is_structured()) {
      drop_url_secrets(member);
    } else if (key == "url" && member.is_string() && !contains(member.get<std::string>(), "${")) {
      member = public_url(member.get<std::string>());
    }
  }
}

}  // namespace

void record_variant(const std::string& file, const Recorded& variant) {
  constexpr int kMostTries = 16;
  const std::string target = real_path(path::absolute(file));
  Json entry{{"name", variant.name}, {"params", Json::parse(variant.params, nullptr, false)}};
  if (!entry["params"].is_object()) {
    throw Error(Fault::usage, "the parameters are not a JSON object");
  }
  if (!variant.manifest.empty()) {
    entry["manifest"] = variant.manifest;
  }
  if (!variant.definition.empty()) {
    entry["definition"] = Json::parse(variant.definition, nullptr, false);
    drop_url_secrets(entry["definition"]);
  }
  entry = Json::parse(dump_json(entry));
  const auto holds_entry = [&] {
    return std::ranges::any_of(read_recorded(target), [&](const Json& held) {
      return nlohmann::json(held) == nlohmann::json(entry);
    });
  };
  // Where locks do not reach other hosts, another writer can overwrite the new entry, so it is
  // checked and written again.
  for (int tries = 0; tries < kMostTries && !holds_entry(); ++tries) {
    Locks lock(path::join(path::parent(target), "." + path::name(target) + ".lock"));
    lock.take({}, target);
    Strings lines{dump_json(entry)};
    for (const auto& held : read_recorded(target)) {
      if (identity_of(held) != identity_of(entry)) {
        lines.push_back(dump_json(held));
      }
    }
    std::ranges::sort(lines);
    replace_file(target, "{\"version\": 1, \"recorded\": [\n  " + join(lines, ",\n  ") + "\n]}\n",
                 path::parent(target));
  }
}

}  // namespace kjit::aot
