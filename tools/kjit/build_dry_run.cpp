#include <fmt/format.h>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "build.hpp"
#include "plan/jobs.hpp"
#include "report/status.hpp"

namespace kjit {
namespace {

Crew crew_from(const BuildFlags& flags, const BuildOptions& options, const std::vector<Jobs>& jobs,
               const Environment& environment) {
  const SlurmOptions slurm = slurm_options_from(flags, options);
  if (flags.slurm) {
    const SlurmClient client(slurm.sbatch, environment);
    return slurm_crew(slurm, client, client.limits(), jobs);
  }
  if (slurm.workers == 0) {
    return {1, options.cores};
  }
  // Other machines are not bound by the CPUs of this one.
  return {slurm.workers, std::max(slurm.cpus, 1U), 0, flags.spread};
}

}  // namespace

int dry_run(Project& project, Builder& builder, const BuildFlags& flags,
            const BuildOptions& options, const Timings& timings, bool json) {
  const std::size_t first_jobs = builder.plan().size();
  Status status{{}, Work{}};
  std::string text;
  VariantList missing;
  Strings paths;
  auto standing = builder.standings.begin();
  for (const auto& variant : project.variants) {
    Row& row = status.rows.emplace_back(project.judge(variant));
    if (!variant.skipped.empty()) {
      continue;
    }
    if (!standing->resolution.product) {
      row = {row.artifact, row.state == State::stale ? State::stale : State::missing, "",
             standing->reason};
      text += fmt::format("{}: {}\n", row.artifact.path, row.reason);
      missing.push_back(&variant);
      paths.push_back(row.artifact.path);
    } else if (row.state != State::ready) {
      row.reason += "; the cache has it";
    }
    ++standing;
  }
  for (const auto& note : skip_notes(status)) {
    log::info("{}", note);
  }
  const auto jobs = remaining_jobs(project, missing, timings, options.force);
  const Forecast expected = forecast(jobs, crew_from(flags, options, jobs, project.environment));
  if (json) {
    text = format_json(status);
    text.insert(text.find("\n  \"artifacts\""),
                fmt::format("\n  \"estimate\": {},", format_forecast_json(expected, paths)));
  } else {
    text += format_forecast(expected, paths);
    text += fmt::format(
        "would build {} of {}, starting with {}\n", missing.size(),
        plural(builder.standings.size(), "artifact"),
        flags.slurm ? plural(expected.tasks.size(), "Slurm task") : plural(first_jobs, "job"));
  }
  print_result(text);
  return 0;
}

}  // namespace kjit
