#include "dist/slurm/task.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cache/local/upkeep.hpp"
#include "dist/jobs.hpp"
#include "dist/slurm/files.hpp"
#include "exec/batches.hpp"
#include "plan/selection.hpp"
#include "util/machine.hpp"
#include "util/quantity.hpp"

namespace kjit::dist {
namespace {

/// Slurm does not confine a job on every cluster, so what was granted is taken from its variables.
void fit_to_allocation(build::BuildOptions& options, const Environment& environment) {
  const auto number = [&](const char* name) {
    return parse_number(environment.get(name)).value_or(0);
  };
  options.capacity.jobs =
      static_cast<unsigned>(std::max<std::uint64_t>(number("SLURM_CPUS_PER_TASK"), 1));
  options.capacity.cores = std::min(options.capacity.jobs, available_resources().cpus);
  const std::uint64_t for_cpus = number("SLURM_MEM_PER_CPU") * options.capacity.jobs;
  const std::uint64_t granted = std::max(number("SLURM_MEM_PER_NODE"), for_cpus) * kMiB;
  if (granted > 0) {
    options.capacity.memory = std::min(options.capacity.memory, granted - granted / 10);
  }
}

class NodeTask {
 public:
  explicit NodeTask(const Environment& environment)
      : environment_(environment),
        directory_(environment.get(kTaskVariable)),
        index_(parse_number(environment.get("SLURM_ARRAY_TASK_ID")).value_or(0)),
        out_(task_file(directory_, index_, "out")) {
    auto array = read_request(directory_);
    if (!array || index_ >= array->tasks.size()) {
      throw Error(Fault::failed, fmt::format("{} has no order for task {}", directory_, index_));
    }
    array_ = std::move(*array);
  }

  void report(Event event) const {
    event.node = environment_.get("SLURMD_NODENAME");
    append_event(task_file(directory_, index_, "news"), event);
  }

  /// Builds the task's assignments. False where an artifact has failed.
  bool build(Request request, const cache::CachePlaces& cache, const build::BuildOptions& options) {
    if (array_.shares_cache && !stamp_of_entry(cache_probe(cache, directory_))) {
      throw Error(Fault::usage, fmt::format("its cache, {}, is not the planner's", cache.writable),
                  "put the cache on a shared file system (--cache-dir), or pass --remote");
    }
    check_toolchains(request.tools, cache);
    request.archs = array_.archs;
    // Ninjas must not share a directory, so each task has an output directory of its own.
    plan::Planner planner(request, out_, cache, environment_);
    const Assignments& mine = array_.tasks[index_];
    plan::Selection selection(planner);
    selection.leave_out([&](const std::string& path) { return !mine.contains(path); });
    Progress progress;
    build::Builder builder(planner, selection.variants, options, progress);
    reported_.resize(builder.states.size());
    // The task that finds all of a library's objects in the cache links them.
    builder.leaves_to_others = beyond_assignments(planner, mine, true);
    builder.observer = [&](const Step& step, const exec::StepResult& result) {
      Event event = step_event(step, result);
      add_finished(event, builder, request.mode);
      report(std::move(event));
    };
    builder.run();
    builder.finish_uploads();
    builder.added += planner.store.added();
    cache::add_counts(cache.writable, 0, 0, builder.added);
    remove_tree(out_);
    Event last{Event::Kind::ended};
    add_finished(last, builder, request.mode);
    report(std::move(last));
    return std::ranges::none_of(
        builder.states, [](const build::VariantState& state) { return state.failure.has_value(); });
  }

 private:
  /// Throws Fault::toolchain where entries made here would be of no use to the planner.
  void check_toolchains(const compiler::ToolChoices& tools, const cache::CachePlaces& cache) const {
    // Without manifests, which another toolchain may not even be able to expand.
    plan::Planner bare({.tools = tools}, out_, cache, environment_);
    for (const auto& wanted : array_.toolchains) {
      const ToolchainId found = toolchain_id(bare, wanted.vendor, wanted.engine);
      const auto compare = [&](const char* what, std::string ToolchainId::* field) {
        if (found.*field != wanted.*field) {
          throw Error(Fault::toolchain, fmt::format("its {} is '{}', and the planner's is '{}'",
                                                    what, found.*field, wanted.*field));
        }
      };
      compare("GPU compiler", &ToolchainId::gpu_identity);
      compare("host compiler", &ToolchainId::host_identity);
      compare("compiler environment", &ToolchainId::variables);
    }
  }

  [[nodiscard]] std::string for_planner(std::string_view text) const {
    return replace_all(text, out_, array_.out);
  }

  [[nodiscard]] Event step_event(const Step& step, const exec::StepResult& result) const {
    Event event{Event::Kind::step, "", for_planner(result.warnings)};
    event.label = step.goals[0].label;
    event.work = result.work;
    event.usage = result.usage;
    using exec::Outcome;
    if (std::ranges::count(result.outcomes, Outcome::Ending::made, &Outcome::ending) > 0) {
      event.history = step.history;
      event.per_goal = exec::per_goal(step, result.usage);
    }
    return event;
  }

  void add_finished(Event& event, const build::Builder& builder, const plan::Mode& mode) {
    for (std::size_t i = 0; i < reported_.size(); ++i) {
      const build::VariantState& state = builder.states[i];
      if (reported_[i] || (!state.resolution.product && !state.failure)) {
        continue;
      }
      reported_[i] = true;
      const build::Failure failure = state.failure.value_or(build::Failure{});
      using enum Event::Finished::Result;
      const auto result = !state.failure ? done : failure.was_killed ? killed : failed;
      event.finished.push_back({plan::artifact_path(*state.variant, mode), state.compiled, result,
                                for_planner(failure.reason), for_planner(failure.log),
                                failure.key});
    }
  }

  const Environment& environment_;
  std::string directory_;
  std::size_t index_;
  std::string out_;
  ArrayRequest array_;
  std::vector<bool> reported_;
};

}  // namespace

bool is_slurm_task(const Environment& environment) {
  return !environment.get(kTaskVariable).empty();
}

int run_slurm_task(Request request, const cache::CachePlaces& cache, build::BuildOptions options,
                   const Environment& environment) {
  NodeTask task(environment);
  task.report({Event::Kind::started});
  fit_to_allocation(options, environment);
  try {
    return task.build(std::move(request), cache, options) ? 0 : 1;
  } catch (const Error& error) {
    // Why a task was stopped is for Slurm to tell.
    if (error.fault() != Fault::interrupted) {
      task.report({Event::Kind::fatal, "", error.what(), error.fault()});
    }
    throw;
  }
}

}  // namespace kjit::dist
