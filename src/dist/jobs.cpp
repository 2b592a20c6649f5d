#include "dist/jobs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "exec/batches.hpp"
#include "util/path.hpp"

namespace kjit::dist {
namespace {

using Sources = std::vector<const spec::Source*>;

/// Stands for a generator's sources, whose names are not known before it has run.
constexpr const char* kGeneratedSources = "generated sources";

std::string name_of(const spec::Source& source) {
  return path::name(source.rendering ? source.rendering->name : source.path);
}

bool is_host(const spec::Source& source) {
  return source.language == compiler::Language::c || source.language == compiler::Language::cxx;
}

bool is_one_job(const Variant& variant) {
  return !plan::makes_library(variant) &&
         (variant.sources.size() <= 1 || variant.engine != compiler::Engine::driver ||
          !variant.kernels.empty());
}

/// The sources in the units that the planner would try first, as far as names tell.
std::vector<Sources> units_of(const Variant& variant, const plan::Mode& mode) {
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

/// How many of a variant's jobs have had each name so far.
using NameCounts = std::map<std::string, int>;

/// Tells a variant's jobs of one name apart by their order.
std::string unique_name(NameCounts& counts, const std::string& name, bool is_rendered = false) {
  const int count = ++counts[name];
  // The planner itself numbers the files that it renders.
  return count == 1    ? name
         : is_rendered ? fmt::format("{}_{}", count, name)
                       : fmt::format("{} #{}", name, count);
}

std::map<std::string, Sources> named_units(const Variant& variant, const plan::Mode& mode) {
  std::map<std::string, Sources> named;
  NameCounts names;
  for (auto& unit : units_of(variant, mode)) {
    const std::string more = unit.size() > 1 ? fmt::format(" and {} more", unit.size() - 1) : "";
    const bool is_rendered = unit[0]->rendering.has_value();
    const std::string name =
        is_one_job(variant) ? "" : unique_name(names, name_of(*unit[0]) + more, is_rendered);
    named[name] = std::move(unit);
  }
  return named;
}

JobTimes guess_times(const Variant& variant, const plan::Mode& mode) {
  JobTimes times;
  for (const auto& [name, unit] : named_units(variant, mode)) {
    times[name] = exec::guess_compile(unit.size(), is_host(*unit[0]) ? 0 : unit[0]->archs.size());
  }
  if (variant.generator) {
    times["generate"] = exec::guess_other();
    times[kGeneratedSources] = exec::guess_compile(1, variant.archs.size());
  }
  if (!is_one_job(variant)) {
    times["link"] = exec::guess_other();
  }
  return times;
}

void add_values(Strings& words, const Texts& texts) {
  std::ranges::transform(texts, std::back_inserter(words), &Text::value);
}

/// What all of a variant's units for the host, or for the GPU, are compiled with.
Strings settings_of(const Variant& variant, bool host) {
  Strings words{target::to_string(variant.vendor), plan::makes_library(variant) ? "" : "device",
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

void relate_unit(Job& job, const Variant& variant, const Sources& unit, const plan::Mode& mode,
                 Disk& disk) {
  const bool host = is_host(*unit[0]);
  Strings same = settings_of(variant, host);
  Strings alike{target::to_string(variant.vendor)};
  for (const spec::Source* source : unit) {
    const Strings archs = host ? Strings{} : target::names_of(source->archs);
    append(same, archs);
    append(same, {disk.real(source->path), source->rendering ? source->rendering->text : ""});
    add_values(same, source->flags);
    append(alike, archs);
    alike.push_back(disk.digest(source->path).value_or(Digest{}).hex());
  }
  if (!is_one_job(variant)) {
    const auto first_for_gpu =
        std::ranges::find(variant.sources, compiler::Language::gpu, &spec::Source::language);
    const bool has_kernels = first_for_gpu != variant.sources.end() && &*first_for_gpu == unit[0];
    append(same, has_kernels ? variant.kernels : Strings{});
    job.shares = Job::Shares::everything;
  } else if (variant.engine == compiler::Engine::driver && !variant.kernels.empty() &&
             !mode.plain && !mode.line_info && !mode.debug) {
    job.shares = Job::Shares::parse;
  }
  job.identity = hash_value(same);
  job.source_digest = hash_value(alike);
}

/// Fills in what the jobs have in common with those of other variants.
void relate(Jobs& jobs, const Variant& variant, plan::Planner& planner) {
  const plan::Mode& mode = planner.request.mode;
  const auto units = named_units(variant, mode);
  for (auto& job : jobs) {
    const auto unit = units.find(job.name);
    // A merged unit may fall into others, whose names nobody knows beforehand.
    job.is_separable = unit == units.end()
                           ? variant.generator && !variant.unity && spec::language_of(job.name)
                           : unit->second.size() == 1 && !is_one_job(variant);
    if (unit != units.end()) {
      relate_unit(job, variant, unit->second, mode, planner.disk);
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

/// Calls `visit` with each step that the planner comes to, its job's name, and whether the cache
/// has it.
plan::Resolution walk_steps(
    plan::Planner& planner, const Variant& variant,
    const std::function<void(const Step&, const std::string&, bool)>& visit) {
  NameCounts names;
  return planner.resolve(variant, planner.request.mode, [&](Step& step) {
    auto stored = planner.find(step);
    // A label is "VARIANT (ARCH): NAME".
    const std::string& label = step.goals[0].label;
    const auto colon = label.find(": ", variant.name.size());
    const std::string name = colon == std::string::npos ? "" : label.substr(colon + 2);
    visit(step, unique_name(names, name), stored != nullptr);
    return stored;
  });
}

Job job_for(const Step& step, std::string name, const Jobs& foreseen,
            const cache::History& history) {
  const auto known = std::ranges::find(foreseen, name, &Job::name);
  if (known != foreseen.end() && (known->is_recorded || !history.find(step.history))) {
    return *known;
  }
  return {std::move(name), exec::estimate(step, history), history.find(step.history).has_value()};
}

}  // namespace

std::vector<Jobs> foresee_jobs(plan::Planner& planner, const VariantList& variants,
                               const Timings& timings) {
  const plan::Mode& mode = planner.request.mode;
  std::map<const Spec*, Fit> fits;
  Fit overall;
  for (const Variant* variant : variants) {
    if (const auto record = timings.find(planner.path_of(*variant)); record != timings.end()) {
      const JobTimes guesses = guess_times(*variant, mode);
      fits[variant->spec].add(guesses, record->second);
      overall.add(guesses, record->second);
    }
  }
  std::vector<Jobs> all;
  for (const Variant* variant : variants) {
    Jobs& jobs = all.emplace_back();
    const auto record = timings.find(planner.path_of(*variant));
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
    relate(jobs, *variant, planner);
  }
  return all;
}

std::vector<Jobs> remaining_jobs(plan::Planner& planner, const VariantList& variants,
                                 const Timings& timings, bool force) {
  const cache::History history(planner.store.places());
  std::vector<Jobs> all = foresee_jobs(planner, variants, timings);
  for (std::size_t i = 0; i < variants.size(); ++i) {
    const Variant& variant = *variants[i];
    const Jobs foreseen = std::exchange(all[i], {});
    bool compiles = false;
    const plan::Resolution resolution =
        walk_steps(planner, variant, [&](const Step& step, const std::string& name, bool is_hit) {
          compiles = compiles || step.kind == Step::Kind::compile;
          if (force || !is_hit) {
            all[i].push_back(job_for(step, name, foreseen, history));
          }
        });
    // The planner sees no compile before its sources are made, and no link before its objects.
    for (const auto& job : resolution.product ? Jobs{} : foreseen) {
      if ((!compiles || job.name == "link") &&
          std::ranges::find(all[i], job.name, &Job::name) == all[i].end()) {
        all[i].push_back(job);
      }
    }
    relate(all[i], variant, planner);
  }
  return all;
}

StepFilter beyond_assignments(plan::Planner& planner, Assignments assignments, bool links) {
  std::erase_if(assignments, [](const auto& assignment) { return assignment.second.is_whole(); });
  return
      [&planner, assignments = std::move(assignments), links,
       names = std::map<Digest, std::string>()](const Variant& variant, const Step& step) mutable {
        const auto assignment = assignments.find(planner.path_of(variant));
        if (assignment == assignments.end() || step.kind != Step::Kind::compile) {
          return assignment != assignments.end() && step.kind == Step::Kind::link && !links;
        }
        const auto id_of = [&](const Step& unit) {
          return hash_value(std::pair(assignment->first, unit.goals[0].key.digest()));
        };
        if (!names.contains(id_of(step))) {
          walk_steps(planner, variant, [&](const Step& each, const std::string& name, bool) {
            names[id_of(each)] = name;
          });
        }
        return !assignment->second.includes(names[id_of(step)]);
      };
}

Timings recorded_timings(plan::Planner& planner, const std::vector<Variant>& variants,
                         const Timings& earlier, const Assignments& spread) {
  const cache::History history(planner.store.places());
  Timings timings;
  for (const auto& variant : variants) {
    if (!variant.skipped.empty()) {
      continue;
    }
    const std::string path = planner.path_of(variant);
    const JobTimes before = earlier.contains(path) ? earlier.at(path) : JobTimes{};
    const Assignment assignment = spread.contains(path) ? spread.at(path) : Assignment{};
    JobTimes times;
    bool knows_any = false;
    bool knows_all = true;
    walk_steps(planner, variant, [&](const Step& step, const std::string& name, bool is_hit) {
      if (!assignment.includes(name)) {
        return;
      }
      auto usage = history.find_own(step.history);
      if (const auto old = before.find(name); !usage && old != before.end()) {
        usage = old->second;
      }
      knows_any = knows_any || usage;
      knows_all = knows_all && (usage || is_hit || step.kind == Step::Kind::link);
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

}  // namespace kjit::dist
