// Explanations as text, and as the JSON that another machine compares itself with.
#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "explain/explain.hpp"

namespace kjit::explain {
namespace {

using build::State;
using Json = nlohmann::ordered_json;

constexpr auto kDependencyNames =
    std::to_array<std::string_view>({"absent", "file", "directory", "content", "listing", "located",
                                     "dated", "transient", "shipped", "alike"});
static_assert(kDependencyNames.size() == static_cast<std::size_t>(Dependency::Is::alike) + 1);
constexpr std::array kBaselineNames{"nothing", "last build", "earlier build", "other"};

Json deps_json(const cache::Dependencies& deps) {
  Json json = Json::array();
  for (const auto& dep : deps) {
    json.push_back(Json::array({dep.path, kDependencyNames[static_cast<std::size_t>(dep.is)]}));
    if (dep.digest != Digest{}) {
      json.back().push_back(dep.digest.hex());
    }
  }
  return json;
}

Digest digest_from(const std::string& text) {
  const auto digest = Digest::from_hex(text);
  if (!digest) {
    throw std::invalid_argument(fmt::format("'{:.40}' is no digest", text));
  }
  return *digest;
}

cache::Dependencies deps_from(const nlohmann::json& json) {
  cache::Dependencies deps;
  for (const auto& row : json) {
    const auto word = std::ranges::find(kDependencyNames, row.at(1).get<std::string>());
    if (word == kDependencyNames.end()) {
      throw std::invalid_argument("an input is of no known kind");
    }
    deps.push_back({static_cast<Dependency::Is>(word - kDependencyNames.begin()), row.at(0),
                    row.size() > 2 ? digest_from(row.at(2)) : Digest{}});
  }
  return deps;
}

Json step_json(const PlannedStep& planned) {
  const exec::Goal& goal = planned.step.goals[0];
  Json json{{"label", goal.label},
            {"key", goal.key.digest().hex()},
            {"cached", planned.cached},
            {"fields", goal.key.fields}};
  json["roots"] = Json::object();
  for (const auto& root : planned.step.paths.items) {
    json["roots"][root.name] = root.path;
  }
  if (planned.inputs) {
    json["inputs"] = deps_json(planned.inputs->own);
    auto& shared = json["shared_inputs"] = Json::array();
    std::ranges::transform(planned.inputs->shared, std::back_inserter(shared), &Digest::hex);
  }
  return json;
}

std::string headline(const build::Row& row) {
  return fmt::format("{} ({})", row.artifact.name, join(target::names_of(row.artifact.archs), ","));
}

std::string differences_text(const Explanation& explanation, bool all_files) {
  constexpr std::size_t kMostOfAKind = 10;
  std::string text;
  std::map<std::string, std::size_t> counts;
  for (const auto& difference : explanation.differences) {
    if (++counts[difference.kind] <= kMostOfAKind || all_files) {
      text += fmt::format("    {} {}\n", difference.subject, difference.change);
    }
  }
  for (const auto& [kind, count] : counts) {
    if (count > kMostOfAKind && !all_files) {
      text += fmt::format("    and {} more of the kind '{}', which -v lists\n",
                          count - kMostOfAKind, kind);
    }
  }
  return text;
}

std::string keys_text(const Explanation& explanation) {
  std::string text;
  // Fields and roots that are the same as in the previous step are printed only once.
  std::map<std::string, std::string> shown;
  for (const auto& planned : explanation.steps) {
    const exec::Goal& goal = planned.step.goals[0];
    text += fmt::format("\n  Key of {}, {}:\n", goal.label,
                        planned.cached ? "in the cache" : "not in the cache");
    for (const auto& [tag, value] : goal.key.fields) {
      const bool is_common = is_one_of(tag, {"toolchain", "host compiler", "environment"});
      if (!is_one_of(tag, {"recipe", "objects"}) &&
          (std::exchange(shown[tag], value) != value || !is_common)) {
        text += fmt::format("    {:<16} {}\n", tag, replace_all(value, "\n", "; "));
      }
    }
    Strings paths;
    for (const auto& root : planned.step.paths.items) {
      if (std::exchange(shown["/" + root.name], root.path) != root.path) {
        paths.push_back(fmt::format("{} is {}", root.name, root.path));
      }
    }
    text += paths.empty() ? "" : fmt::format("    where {}\n", join(paths, ", "));
  }
  return text;
}

}  // namespace

std::string format_text(const Explanations& explanations, bool in_full, bool all_files) {
  Strings parts;
  for (const auto& explanation : explanations.artifacts) {
    const build::Row& row = explanation.row;
    const bool is_listed = row.state == State::stale && !explanation.differences.empty() &&
                           explanation.against == Baseline::last_build;
    std::string text = fmt::format("{} is {}{}\n", headline(row),
                                   row.state == State::failed ? "broken" : to_string(row.state),
                                   row.state == State::ready || is_listed ? "" : ": " + row.reason);
    text += row.log.empty() ? "" : fmt::format("  log: {}\n", row.log);
    text += explanation.verdict.empty() ? "" : fmt::format("  {}\n", explanation.verdict);
    text += differences_text(explanation, all_files);
    if (row.state != State::ready && !explanation.steps.empty() && row.state != State::failed &&
        std::ranges::all_of(explanation.steps, &PlannedStep::cached)) {
      text += "  The cache has it, so a build will compile nothing.\n";
    }
    if (in_full && !explanation.steps.empty()) {
      // The commands are not indented, since a here-document could then not be pasted.
      text += fmt::format("{}\n  By hand, in an empty directory:\n{}\n", keys_text(explanation),
                          join(explanation.commands, "\n"));
    }
    parts.push_back(std::move(text));
  }
  return join(parts, in_full ? "\n" : "");
}

std::string format_commands(const Explanations& explanations) {
  std::string text = "set -e\n";
  for (const auto& explanation : explanations.artifacts) {
    if (!explanation.commands.empty()) {
      text += fmt::format("\n# {}\n{}\n", replace_all(headline(explanation.row), "\n", " "),
                          join(explanation.commands, "\n"));
    }
  }
  return text;
}

std::string format_json(const Explanations& explanations) {
  Json head{{"version", 1}};
  head["programs"] = head["shared_inputs"] = Json::object();
  for (const auto& [identity, programs] : explanations.programs) {
    for (const auto& [name, digest] : programs) {
      head["programs"][identity][name] = digest.hex();
    }
  }
  for (const auto& [name, deps] : explanations.lists) {
    head["shared_inputs"][name.hex()] = deps_json(deps);
  }
  Strings rows;
  for (const auto& explanation : explanations.artifacts) {
    const build::Row& row = explanation.row;
    Json json = aot::artifact_row(row.artifact, to_string(row.state));
    json.erase("kernels");
    json["path"] = row.artifact.path;
    json["reason"] = row.reason;
    json["against"] = kBaselineNames[static_cast<std::size_t>(explanation.against)];
    json["verdict"] = explanation.verdict;
    json["differences"] = Json::array();
    for (const auto& [kind, subject, change] : explanation.differences) {
      json["differences"].push_back(
          {{"kind", kind},
           {"subject", subject.substr(0, subject.find_last_not_of(':') + 1)},
           {"change", change}});
    }
    json["commands"] = explanation.commands;
    json["steps"] = Json::array();
    std::ranges::transform(explanation.steps, std::back_inserter(json["steps"]), step_json);
    rows.push_back(aot::dump_json(json));
  }
  return aot::format_rows(head, rows);
}

OtherBuild parse_explanations(std::string_view text, const std::string& path) {
  OtherBuild build;
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.at("version") != 1) {
      throw std::invalid_argument("it is of another version of kjit");
    }
    for (const auto& [identity, programs] : json.at("programs").items()) {
      for (const auto& [name, digest] : programs.items()) {
        build.programs[identity][name] = digest_from(digest);
      }
    }
    for (const auto& [name, deps] : json.at("shared_inputs").items()) {
      build.lists[digest_from(name)] = deps_from(deps);
    }
    for (const auto& row : json.at("artifacts")) {
      for (const auto& step : row.at("steps")) {
        Entry& entry = build.entries[row.at("path")].emplace_back();
        step.at("fields").get_to(entry.key.fields);
        if (!step.contains("inputs")) {
          continue;
        }
        entry.inputs.own = deps_from(step.at("inputs"));
        for (const auto& name : step.at("shared_inputs")) {
          entry.inputs.shared.push_back(digest_from(name));
        }
      }
    }
  } catch (const std::exception& error) {
    throw Error(Fault::usage, fmt::format("{} is not what `kjit explain --json` prints: {:.200}",
                                          path, error.what()));
  }
  return build;
}

}  // namespace kjit::explain
