#include <fmt/format.h>

#include "dist/jobs.hpp"
#include "driver/build.hpp"
#include "driver/messages.hpp"
#include "exec/batches.hpp"
#include "util/quantity.hpp"

namespace kjit::driver {
namespace {

using build::State;

dist::WorkerPool worker_pool(const BuildSettings& settings, const std::vector<dist::Jobs>& jobs,
                             const Environment& environment) {
  const dist::SlurmOptions& slurm = settings.cluster;
  if (settings.slurm) {
    const dist::SlurmClient client(slurm.sbatch, environment);
    return dist::slurm_pool(slurm, client, client.limits(), jobs);
  }
  if (slurm.workers == 0) {
    return {1, settings.options.capacity.cores};
  }
  // Other machines are not bound by the CPUs of this one.
  return {slurm.workers, std::max(slurm.cpus, 1U), 0, settings.spread};
}

}  // namespace

std::string dry_run(plan::Planner& planner, const plan::Selection& selection,
                    build::OutputState& output, build::Builder& builder,
                    const BuildSettings& settings, const dist::Timings& timings) {
  const std::size_t first_jobs =
      exec::make_batches(builder.plan(), settings.options.capacity.cores).size();
  report::Status status{{}, exec::Work{}};
  std::string text;
  dist::VariantList missing;
  Strings paths;
  auto state = builder.states.begin();
  for (const auto& variant : selection.variants) {
    build::Row& row = status.rows.emplace_back(output.judge(variant));
    if (!variant.skipped.empty()) {
      continue;
    }
    if (!state->resolution.product) {
      row = {row.artifact, row.state == State::stale ? State::stale : State::missing, "",
             state->reason};
      text += fmt::format("{}: {}\n", row.artifact.path, row.reason);
      missing.push_back(&variant);
      paths.push_back(row.artifact.path);
    } else if (row.state != State::ready) {
      row.reason += "; the cache has it";
    }
    ++state;
  }
  show_notes(report::skip_notes(status));
  const auto jobs = dist::remaining_jobs(planner, missing, timings, settings.options.force);
  const dist::Forecast expected =
      dist::forecast(jobs, worker_pool(settings, jobs, planner.environment));
  if (settings.json) {
    text = report::format_json(status);
    text.insert(text.find("\n  \"artifacts\""),
                fmt::format("\n  \"estimate\": {},", dist::format_forecast_json(expected, paths)));
  } else {
    text += dist::format_forecast(expected, paths);
    text += fmt::format(
        "would build {} of {}, starting with {}\n", missing.size(),
        plural(builder.states.size(), "artifact"),
        settings.slurm ? plural(expected.tasks.size(), "Slurm task") : plural(first_jobs, "job"));
  }
  return text;
}

}  // namespace kjit::driver
