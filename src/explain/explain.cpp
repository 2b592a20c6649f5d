// Selects the artifacts to explain, and for each the build to compare it with.
#include "explain/explain.hpp"

#include <fmt/format.h>

#include "aot/host.hpp"
#include "aot/query.hpp"
#include "plan/provenance.hpp"
#include "target/choose.hpp"
#include "util/path.hpp"

namespace kjit::explain {
namespace {

using aot::kLargestIndex, compiler::ToolChoices;

bool is_selected(const Strings& names, const Artifact& artifact) {
  return names.empty() || std::ranges::any_of(names, [&](const std::string& name) {
           return matches(name, artifact.name) || matches(name, artifact.spec) ||
                  aot::names_spec(name, artifact.spec) || name == artifact.path ||
                  name.ends_with("/" + artifact.path);
         });
}

void add_programs(OtherBuild& build, const std::vector<Entry>& entries, const std::string& out) {
  for (const auto& entry : entries) {
    for (const auto& [tag, value] : entry.key.fields) {
      if (is_one_of(tag, {"toolchain", "host compiler"}) && !build.programs.contains(value)) {
        build.programs[value] = build::load_programs(out, value);
      }
    }
  }
}

OtherBuild build_in(const build::BuildLog& build_log, const std::string& out) {
  OtherBuild build{{}, build_log.lists};
  for (const auto& [path, record] : build_log.records) {
    if (record.has_file() && !record.entries.empty() && !plan::is_prebuilt(record.entries[0])) {
      add_programs(build, build.entries[path] = record.entries, out);
    } else if (record.has_file()) {
      build.shipped.push_back(record.artifact);
    }
  }
  return build;
}

OtherBuild load_other_build(const std::string& place) {
  Disk disk;
  if (disk.is_file(build::build_log_path(place))) {
    return build_in(build::load_build_log(place), place);
  }
  for (const auto& index : {place + "/index.json", place + "/aot/index.json"}) {
    if (disk.is_file(index)) {
      return {.shipped = aot::parse_index(read_file(index, kLargestIndex + 1), index).artifacts};
    }
  }
  const auto text = disk.is_directory(place) ? std::nullopt : try_read_file(place, kLargestIndex);
  if (!text) {
    throw Error(Fault::usage, fmt::format("--against: there is no build in {}", place),
                "name an output directory, an AOT directory, or a file from `kjit explain --json`");
  }
  return parse_explanations(*text, place);
}

class Explainer {
 public:
  Explainer(const ExplainOptions& options, Environment& environment)
      : options_(options),
        environment_(environment),
        build_log_(build::load_build_log(options.out)),
        last_(build_in(build_log_, options.out)),
        rebuilds_(build::load_rebuild_log(options.out)),
        earlier_{{}, rebuilds_.lists} {
    environment.fall_back_on(build_log_.variables);
    if (!options.against.empty()) {
      other_ = load_other_build(options.against);
    }
  }

  Explanations run() {
    Strings known;
    for (const auto& [request, paths] : requests(known)) {
      plan::Planner planner(request, options_.out, options_.cache, environment_);
      build::OutputState state(planner, build_log_);
      const plan::Selection selection(planner);
      std::set<std::string> gone = paths;
      for (const auto& variant : selection.variants) {
        const Artifact artifact = describe(variant, planner.request.mode);
        known.push_back(artifact.name);
        if ((paths.empty() ? is_selected(options_.names, artifact)
                           : gone.erase(artifact.path) > 0) &&
            seen_.insert(artifact.name + '\0' + artifact.path).second) {
          add(planner, state, variant);
        }
      }
      for (const auto& path : gone) {
        const build::BuildLog::Record& record = build_log_.records.at(path);
        const bool is_renamed = selection.has_lost(record.manifest, record.artifact.spec);
        result_.artifacts.push_back(
            {{record.artifact, build::State::stale, "", "its spec no longer gives it"},
             Baseline::nothing,
             is_renamed ? "`kjit build --prune` removes it."
                        : "The next build of its manifest removes it."});
      }
    }
    for (const auto& name : options_.names) {
      if (std::ranges::none_of(result_.artifacts, [&](const Explanation& one) {
            return is_selected({name}, one.row.artifact);
          })) {
        const Strings& manifests = options_.request.manifests;
        const std::string guess = suggest(name, known);
        throw Error(Fault::failed,
                    fmt::format("no variant or spec in {} matches '{}'",
                                manifests.empty() ? options_.out : join(manifests, " or "), name),
                    guess.empty() && manifests.empty() ? "for one that was never built, pass --spec"
                                                       : guess);
      }
    }
    return std::move(result_);
  }

 private:
  /// A request and the artifact paths to explain from it; no paths means all that the names select.
  using Group = std::pair<Request, std::set<std::string>>;

  std::vector<Group> requests(Strings& known) {
    Request given = options_.request;
    for (const auto tool : {&ToolChoices::nvcc, &ToolChoices::hipcc, &ToolChoices::python}) {
      if ((given.tools.*tool).empty()) {
        given.tools.*tool = build_log_.request.tools.*tool;
      }
    }
    if (!given.manifests.empty()) {
      if (given.archs.empty()) {
        given.archs = build_log_.request.archs.empty() || !environment_.get("KJIT_ARCH").empty()
                          ? target::choose_archs({}, environment_, target::present_gpus)
                          : build_log_.request.archs;
      }
      return {{given, {}}};
    }
    std::map<std::string, Group> groups;
    for (const auto& [path, record] : build_log_.records) {
      known.push_back(record.artifact.name);
      if (record.manifest.empty() || !is_selected(options_.names, record.artifact)) {
        continue;
      }
      const bool has_mode = wire::encode(given.mode) != wire::encode(plan::Mode{});
      const plan::Mode& mode = has_mode ? given.mode : record.mode;
      // The targets of device code can be planned together, and those of libraries cannot.
      const Archs apart = aot::is_library(record.artifact) ? record.artifact.archs : Archs{};
      auto& [request, paths] = groups[wire::encode(std::tuple(record.manifest, mode, apart))];
      append(request.archs, record.artifact.archs);
      request.manifests = {record.manifest};
      request.archs = given.archs.empty() ? target::in_order(request.archs) : given.archs;
      request.mode = mode;
      request.tools = given.tools;
      add_once(request.only, record.artifact.spec);
      if (given.archs.empty() && mode.split_archs == record.mode.split_archs) {
        paths.insert(path);
      }
    }
    if (groups.empty() && (options_.names.empty() || build_log_.request.manifests.empty())) {
      throw Error(Fault::usage, "there is no build in " + options_.out,
                  "pass --out, or name a manifest with --spec");
    }
    std::vector<Group> all;
    for (auto& group : groups) {
      drop_lost_specs(group.second.first);
      all.push_back(std::move(group.second));
    }
    return all;
  }

  static void drop_lost_specs(Request& request) {
    Disk disk;
    const auto specs = spec::load_manifests(request.manifests, disk);
    std::erase_if(request.only, [&](const std::string& name) {
      return std::ranges::find(specs, name, &Spec::name) == specs.end();
    });
  }

  /// Records the variant's steps in `explanation`. Returns false if some steps are unknown, because
  /// a generator or template has to run first.
  bool plan_steps(plan::Planner& planner, const Variant& variant, Explanation& explanation) {
    const auto recorded = last_.entries.find(explanation.row.artifact.path);
    const auto find = [&](Step& step) -> std::shared_ptr<const cache::Stored> {
      const Key& key = step.goals[0].key;
      const cache::Site site{step.paths, step.tree.get()};
      auto stored = planner.find(step);
      PlannedStep& planned =
          explanation.steps.emplace_back(PlannedStep{step, {}, stored != nullptr});
      if (!stored && !exec::makes_text(step) && recorded != last_.entries.end()) {
        cache::Checker checker(planner.disk, [&](const Digest& name) {
          const auto list = last_.lists.find(name);
          return list == last_.lists.end() ? std::nullopt : std::optional(list->second);
        });
        for (const auto& entry : recorded->second) {
          if (entry.key.fields == key.fields && checker.difference(entry.inputs, site).empty()) {
            stored = std::make_shared<const cache::Stored>(cache::Stored{"", entry});
          }
        }
      }
      if (!stored) {
        // An empty entry stands in for the missing object, so that the link is planned too.
        return exec::makes_text(step) ? nullptr : std::make_shared<const cache::Stored>();
      }
      planned.inputs = stored->entry.inputs;
      for (const auto& name : planned.inputs->shared) {
        const auto own = last_.lists.find(name);
        if (const cache::Dependencies* list =
                own == last_.lists.end() ? planner.store.checker().list(name) : &own->second) {
          result_.lists.try_emplace(name, *list);
        }
      }
      return stored;
    };
    return planner.resolve(variant, planner.request.mode, find).wanted.empty();
  }

  void add(plan::Planner& planner, build::OutputState& state, const Variant& variant) {
    Explanation& explanation = result_.artifacts.emplace_back(Explanation{state.judge(variant)});
    if (!variant.skipped.empty()) {
      return;
    }
    const exec::Identified& tools = planner.toolchains.of(variant.vendor, variant.engine);
    result_.programs.try_emplace(tools.gpu_identity, tools.toolchain.gpu_files);
    result_.programs.try_emplace(tools.host_identity, tools.toolchain.host_files);
    const bool is_whole = plan_steps(planner, variant, explanation);
    const Compare compare = [&](const std::vector<Entry>& entries, const OtherBuild& before) {
      explanation.differences = compare_steps(entries, before, explanation.steps, is_whole,
                                              result_.programs, planner.disk);
      return !explanation.differences.empty();
    };
    if (other_) {
      compare_with_other(explanation, compare, [&](const Artifact& shipped) {
        return state.provenance.why_not_built_alike(variant, planner.request.mode, tools.toolchain,
                                                    shipped);
      });
    } else {
      compare_with_earlier(explanation, compare);
    }
    if (options_.wants_commands) {
      explanation.commands = shell_script(planner, variant);
    }
  }

  /// A function that fills in an explanation's differences, and returns whether there are any.
  using Compare = std::function<bool(const std::vector<Entry>&, const OtherBuild&)>;

  void compare_with_earlier(Explanation& explanation, const Compare& compare) {
    const std::string& path = explanation.row.artifact.path;
    const bool is_ready = explanation.row.state == build::State::ready;
    const auto last = last_.entries.find(path);
    const auto change = rebuilds_.changes.find(path);
    if (!is_ready && last != last_.entries.end()) {
      explanation.against = Baseline::last_build;
      explanation.verdict = compare(last->second, last_)
                                ? "Since the last build:"
                                : "Nothing that goes into it has changed since the last build.";
    } else if (change != rebuilds_.changes.end() && !change->second.entries.empty() &&
               !plan::is_prebuilt(change->second.entries[0])) {
      const std::string& reason = change->second.reason;
      add_programs(earlier_, change->second.entries, options_.out);
      explanation.against = Baseline::earlier_build;
      const bool differs = compare(change->second.entries, earlier_);
      explanation.verdict =
          differs          ? (is_ready ? "It was last rebuilt because:" : "Since it last built:")
          : reason.empty() ? "A build failed or stopped in between, but its inputs are those of "
                             "the last one that made it."
                           : fmt::format("It was last compiled from the same inputs: {}.", reason);
    } else if (is_ready) {
      explanation.verdict = "It has not been rebuilt since it was first built into this directory.";
    }
  }

  void compare_with_other(Explanation& explanation, const Compare& compare,
                          const std::function<std::string(const Artifact&)>& why_not_alike) {
    const Artifact& artifact = explanation.row.artifact;
    const std::string& place = options_.against;
    explanation.against = Baseline::other;
    // Device code for another architecture has another path, in the same directory.
    const std::string directory = path::parent(artifact.path) + "/";
    auto found = other_->entries.find(artifact.path);
    auto shipped = std::ranges::find(other_->shipped, artifact.path, &Artifact::path);
    if (found == other_->entries.end() && shipped == other_->shipped.end()) {
      found = std::ranges::find_if(
          other_->entries, [&](const auto& item) { return item.first.starts_with(directory); });
      shipped = std::ranges::find_if(
          other_->shipped, [&](const Artifact& one) { return one.path.starts_with(directory); });
    }
    if (found != other_->entries.end()) {
      const bool is_unread = std::ranges::any_of(found->second, [](const Entry& entry) {
        return entry.key.fields.contains("sources") && entry.inputs.own.empty() &&
               entry.inputs.shared.empty();
      });
      explanation.verdict =
          compare(found->second, *other_) ? fmt::format("From {} to here:", place)
          : is_unread
              ? fmt::format(
                    "It has the same keys as in {}. It was not built there, so its "
                    "headers cannot be compared; compare in the other direction.",
                    place)
              : fmt::format(
                    "It has the same inputs as in {}. A miss can only be the cache's: another "
                    "directory or remote, or an entry that was evicted or never uploaded.",
                    place);
    } else if (shipped == other_->shipped.end()) {
      explanation.verdict = fmt::format("{} does not have it.", place);
      explanation.differences = {{"artifact", artifact.path, "is only here"}};
    } else if (const std::string why = why_not_alike(*shipped); why.empty()) {
      explanation.verdict = fmt::format("{} has it from the same sources and toolkit.", place);
    } else {
      explanation.verdict = fmt::format("A build here would not take it from {}:", place);
      explanation.differences = {{"artifact", shipped->path + ":", why}};
    }
  }

  const ExplainOptions& options_;
  Environment& environment_;
  build::BuildLog build_log_;
  OtherBuild last_;
  build::RebuildLog rebuilds_;
  OtherBuild earlier_;
  std::optional<OtherBuild> other_;
  std::set<std::string> seen_;
  Explanations result_;
};

}  // namespace

Explanations explain(const ExplainOptions& options, Environment& environment) {
  return Explainer(options, environment).run();
}

}  // namespace kjit::explain
