#include "plan/jobs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/path.hpp"
#include "plan/schedule.hpp"

namespace kjit {
namespace {

using Sources = std::vector<const Source*>;

/// Stands for a generator's sources, whose names are not known before it has run.
constexpr const char* kGeneratedSources = "generated sources";

std::string name_of(const Source& source) {
  return path::name(source.rendering ? source.rendering->name : source.path);
}

bool is_host(const Source& source) {
  return source.language == Language::c || source.language == Language::cxx;
}

bool is_one_job(const Variant& variant) {
  return variant.spec->output == Output::device &&
         (variant.sources.size() <= 1 || variant.engine != Engine::driver ||
          !variant.kernels.empty());
}

/// The sources in the units that the planner would try first, as far as names tell.
std::vector<Sources> units_of(const Variant& variant, const Mode& mode) {
  const bool merges = variant.unity && !mode.plain && !mode.no_unity;
  std::vector<Sources> units;
  std::map<std::pair<std::ptrdiff_t, bool>, std::size_t> open;
  for (const auto& source : variant.sources) {
    std::ptrdiff_t group = merges || is_one_job(variant) ? 0 : -1;
    if (merges && variant.unity->groups && !is_one_job(variant)) {
      const auto& groups = *variant.unity->groups;
      const auto stated = std::ranges::find_if(
          groups, [&](const Strings& patterns) { return matches_any(patterns, name_of(source)); });
      group = stated == groups.end() ? -1 : stated - groups.begin();
    }
    const std::size_t unit =
        group < 0 ? units.size()
                  : open.try_emplace({group, is_host(source)}, units.size()).first->second;
    (unit == units.size() ? units.emplace_back() : units[unit]).push_back(&source);
  }
  return units;
}

/// Tells a variant's jobs of one name apart by their order.
class JobNames {
 public:
  std::string next(const std::string& name, bool is_rendered = false) {
    const int count = ++counts_[name];
    // The planner itself numbers the files that it renders.
    return count == 1    ? name
           : is_rendered ? fmt::format("{}_{}", count, name)
                         : fmt::format("{} #{}", name, count);
  }

 private:
  std::map<std::string, int> counts_;
};

std::map<std::string, Sources> named_units(const Variant& variant, const Mode& mode) {
  std::map<std::string, Sources> named;
  JobNames names;
  for (auto& unit : units_of(variant, mode)) {
    const std::string more = unit.size() > 1 ? fmt::format(" and {} more", unit.size() - 1) : "";
    const std::string name =
        is_one_job(variant) ? ""
                            : names.next(name_of(*unit[0]) + more, unit[0]->rendering.has_value());
    named[name] = std::move(unit);
  }
  return named;
}

JobTimes guess_times(const Variant& variant, const Mode& mode) {
  JobTimes times;
  for (const auto& [name, unit] : named_units(variant, mode)) {
    times[name] = guess_compile(unit.size(), is_host(*unit[0]) ? 0 : unit[0]->archs.size());
  }
  if (variant.generator) {
    times["generate"] = guess_other();
    times[kGeneratedSources] = guess_compile(1, variant.archs.size());
  }
  if (!is_one_job(variant)) {
    times["link"] = guess_other();
  }
  return times;
}

void add_values(Strings& words, const Texts& texts) {
  for (const auto& text : texts) {
    words.push_back(text.value);
  }
}

/// What all of a variant's units for the host, or for the GPU, are compiled with.
Strings settings_of(const Variant& variant, bool host) {
  Strings words{to_string(variant.vendor), variant.spec->output == Output::device ? "device" : "",
                !host && variant.needs_device_linking ? "relocatable" : ""};
  add_values(words, variant.include_flags);
  add_values(words, host ? variant.host_flags : variant.gpu_flags);
  add_values(words, variant.defines);
  for (const auto& header : variant.generated) {
    append(words, {header.name, header.template_path, header.text});
  }
  if (variant.generator) {
    append(words, variant.generator->command);
  }
  return words;
}

void relate_unit(Job& job, const Variant& variant, const Sources& unit, const Mode& mode,
                 Disk& disk) {
  const bool host = is_host(*unit[0]);
  Strings same = settings_of(variant, host);
  Strings alike{to_string(variant.vendor)};
  for (const Source* source : unit) {
    const Strings archs = host ? Strings{} : names_of(source->archs);
    append(same, archs);
    append(same, {disk.real(source->path), source->rendering ? source->rendering->text : ""});
    add_values(same, source->flags);
    append(alike, archs);
    alike.push_back(disk.digest(source->path).value_or(Digest{}).hex());
  }
  if (!is_one_job(variant)) {
    const auto first_for_gpu = std::ranges::find(variant.sources, Language::gpu, &Source::language);
    const bool has_kernels = first_for_gpu != variant.sources.end() && &*first_for_gpu == unit[0];
    append(same, has_kernels ? variant.kernels : Strings{});
    job.shares = Job::Shares::everything;
  } else if (variant.engine == Engine::driver && !variant.kernels.empty() && !mode.plain &&
             !mode.line_info && !mode.debug) {
    job.shares = Job::Shares::parse;
  }
  job.identity = hash_value(same);
  job.kin = hash_value(alike);
}

/// Fills in what the jobs have in common with those of other variants.
void relate(Jobs& jobs, const Variant& variant, Project& project) {
  const Mode& mode = project.request.mode;
  const auto units = named_units(variant, mode);
  for (auto& job : jobs) {
    const auto unit = units.find(job.name);
    // A merged unit may fall into others, whose names nobody knows beforehand.
    job.is_separable = unit == units.end()
                           ? variant.generator && !variant.unity && language_of(job.name)
                           : unit->second.size() == 1 && !is_one_job(variant);
    if (unit != units.end()) {
      relate_unit(job, variant, unit->second, mode, project.disk);
    } else if (variant.generator && job.name == "generate") {
      job.shares = Job::Shares::everything;
      job.identity = hash_value(std::pair(variant.generator->command, variant.generator->inputs));
    }
  }
}

/// How recorded times compare with the guesses for the same variants.
struct Fit {
  double guessed = 0;
  double recorded = 0;
  std::uint64_t peak_bytes = 0;

  void add(const JobTimes& guesses, const JobTimes& records) {
    for (const auto& job : guesses) {
      guessed += job.second.seconds;
    }
    for (const auto& job : records) {
      recorded += job.second.seconds;
      peak_bytes = std::max(peak_bytes, job.second.peak_bytes);
    }
  }
};

/// Calls `visit` with each action that the planner comes to, its job's name, and whether the cache
/// has it.
Resolution walk_actions(Project& project, const Variant& variant,
                        const std::function<void(const Action&, const std::string&, bool)>& visit) {
  JobNames names;
  return project.planner.resolve(variant, project.request.mode, [&](Action& action) {
    auto stored =
        project.store.find(action.goals[0].key.digest(), {action.roots, action.tree.get()});
    // A label is "VARIANT (ARCH): NAME".
    const std::string& label = action.goals[0].label;
    const auto colon = label.find(": ", variant.name.size());
    visit(action, names.next(colon == std::string::npos ? "" : label.substr(colon + 2)),
          stored != nullptr);
    return stored;
  });
}

Job job_for(const Action& action, std::string name, const Jobs& foreseen, const History& history) {
  const auto known = std::ranges::find(foreseen, name, &Job::name);
  if (known != foreseen.end() && (known->is_recorded || !history.recall(action.history))) {
    return *known;
  }
  return {std::move(name), estimate(action, history), history.recall(action.history).has_value()};
}

}  // namespace

Digest sources_digest(const Variant& variant, Disk& disk) {
  std::vector<Digest> digests;
  const auto add = [&](const std::string& file) {
    digests.push_back(disk.digest(file).value_or(Digest{}));
  };
  for (const auto& source : variant.sources) {
    add(source.path);
  }
  for (const auto& header : variant.generated) {
    add(header.template_path);
  }
  return hash_value(digests);
}

std::vector<Jobs> foresee_jobs(Project& project, const VariantList& variants,
                               const Timings& timings) {
  const Mode& mode = project.request.mode;
  std::map<const Spec*, Fit> fits;
  Fit overall;
  for (const Variant* variant : variants) {
    if (const auto record = timings.find(artifact_path(*variant, mode)); record != timings.end()) {
      const JobTimes guesses = guess_times(*variant, mode);
      fits[variant->spec].add(guesses, record->second);
      overall.add(guesses, record->second);
    }
  }
  std::vector<Jobs> all;
  for (const Variant* variant : variants) {
    Jobs& jobs = all.emplace_back();
    const auto record = timings.find(artifact_path(*variant, mode));
    const bool is_recorded = record != timings.end();
    const Fit& siblings = fits[variant->spec];
    const Fit& fit = siblings.guessed > 0 ? siblings : overall;
    for (auto [name, usage] : is_recorded ? record->second : guess_times(*variant, mode)) {
      if (!is_recorded && fit.guessed > 0) {
        usage = {usage.seconds * fit.recorded / fit.guessed,
                 siblings.peak_bytes > 0 ? siblings.peak_bytes : usage.peak_bytes};
      }
      jobs.push_back({name, usage, is_recorded});
    }
    relate(jobs, *variant, project);
  }
  return all;
}

std::vector<Jobs> remaining_jobs(Project& project, const VariantList& variants,
                                 const Timings& timings, bool force) {
  const History history(project.store.places());
  std::vector<Jobs> all = foresee_jobs(project, variants, timings);
  for (std::size_t i = 0; i < variants.size(); ++i) {
    const Variant& variant = *variants[i];
    const Jobs foreseen = std::exchange(all[i], {});
    bool compiles = false;
    const Resolution resolution = walk_actions(
        project, variant, [&](const Action& action, const std::string& name, bool is_hit) {
          compiles = compiles || action.kind == Action::Kind::compile;
          if (force || !is_hit) {
            all[i].push_back(job_for(action, name, foreseen, history));
          }
        });
    // The planner sees no compile before its sources are made, and no link before its objects.
    for (const auto& job : resolution.product ? Jobs{} : foreseen) {
      if ((!compiles || job.name == "link") &&
          std::ranges::find(all[i], job.name, &Job::name) == all[i].end()) {
        all[i].push_back(job);
      }
    }
    relate(all[i], variant, project);
  }
  return all;
}

ActionFilter beyond_portions(Project& project, Portions portions, bool links) {
  std::erase_if(portions, [](const auto& portion) { return portion.second.is_whole(); });
  return [&project, portions = std::move(portions), links, names = std::map<Digest, std::string>()](
             const Variant& variant, const Action& action) mutable {
    const auto portion = portions.find(artifact_path(variant, project.request.mode));
    if (portion == portions.end() || action.kind != Action::Kind::compile) {
      return portion != portions.end() && action.kind == Action::Kind::link && !links;
    }
    const auto id_of = [&](const Action& unit) {
      return hash_value(std::pair(portion->first, unit.goals[0].key.digest()));
    };
    if (!names.contains(id_of(action))) {
      walk_actions(project, variant, [&](const Action& each, const std::string& name, bool) {
        names[id_of(each)] = name;
      });
    }
    return !portion->second.includes(names[id_of(action)]);
  };
}

Timings recorded_timings(Project& project, const Timings& earlier, const Portions& spread) {
  const History history(project.store.places());
  Timings timings;
  for (const auto& variant : project.variants) {
    if (!variant.skipped.empty()) {
      continue;
    }
    const std::string path = artifact_path(variant, project.request.mode);
    const auto found = earlier.find(path);
    const JobTimes before = found == earlier.end() ? JobTimes{} : found->second;
    const Portion portion = spread.contains(path) ? spread.at(path) : Portion{};
    JobTimes times;
    bool knows_any = false;
    bool knows_all = true;
    walk_actions(project, variant, [&](const Action& action, const std::string& name, bool is_hit) {
      if (!portion.includes(name)) {
        return;
      }
      auto usage = history.recall_own(action.history);
      if (const auto old = before.find(name); !usage && old != before.end()) {
        usage = old->second;
      }
      knows_any = knows_any || usage;
      knows_all = knows_all && (usage || is_hit || action.kind == Action::Kind::link);
      // A hit that never ran under this name was served by another variant's job.
      times[name] = usage.value_or(Usage{});
    });
    if (knows_any && knows_all) {
      timings[path] = std::move(times);
    } else if (!before.empty()) {
      timings[path] = before;
    }
  }
  return timings;
}

}  // namespace kjit
