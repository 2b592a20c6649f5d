#include "build/slurm_task.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/machine.hpp"
#include "base/quantity.hpp"
#include "build/slurm_files.hpp"
#include "plan/jobs.hpp"
#include "store/upkeep.hpp"

namespace kjit {
namespace {

/// Slurm does not confine a job on every cluster, so what was granted is taken from its variables.
void fit_to_allocation(BuildOptions& options, const Environment& environment) {
  const auto number = [&](const char* name) {
    return parse_number(environment.get(name)).value_or(0);
  };
  options.jobs = static_cast<unsigned>(std::max<std::uint64_t>(number("SLURM_CPUS_PER_TASK"), 1));
  options.cores = std::min(options.jobs, available_resources().cpus);
  const std::uint64_t granted =
      std::max(number("SLURM_MEM_PER_NODE"), number("SLURM_MEM_PER_CPU") * options.jobs) * kMiB;
  if (granted > 0) {
    options.memory = std::min(options.memory, granted - granted / 10);
  }
}

/// Throws Fault::toolchain where entries made here would be of no use to the planner.
void check_toolchains(const ArrayOrder& order, const ToolChoices& tools, const std::string& out,
                      const CachePlaces& cache, const Environment& environment) {
  // Without manifests, which another toolchain may not even be able to expand.
  Project bare({.tools = tools}, out, {}, cache, environment);
  for (const auto& wanted : order.toolchains) {
    const ToolchainMark found = mark_of(bare, wanted.vendor, wanted.engine);
    const auto compare = [&](const char* what, std::string ToolchainMark::* field) {
      if (found.*field != wanted.*field) {
        throw Error(Fault::toolchain, fmt::format("its {} is '{}', and the planner's is '{}'", what,
                                                  found.*field, wanted.*field));
      }
    };
    compare("GPU compiler", &ToolchainMark::gpu_identity);
    compare("host compiler", &ToolchainMark::host_identity);
    compare("compiler environment", &ToolchainMark::variables);
  }
}

class NodeTask {
 public:
  explicit NodeTask(const Environment& environment)
      : environment_(environment),
        directory_(environment.get(kTaskVariable)),
        index_(parse_number(environment.get("SLURM_ARRAY_TASK_ID")).value_or(0)),
        out_(task_file(directory_, index_, "out")) {
    auto order = read_order(directory_);
    if (!order || index_ >= order->tasks.size()) {
      throw Error(Fault::failed, fmt::format("{} has no order for task {}", directory_, index_));
    }
    order_ = std::move(*order);
  }

  void say(News news) const {
    news.node = environment_.get("SLURMD_NODENAME");
    tell(task_file(directory_, index_, "news"), news);
  }

  /// False where an artifact has failed.
  bool build(Request request, const CachePlaces& cache, const BuildOptions& options) {
    if (order_.shares_cache && !stamp_of_entry(cache_probe(cache, directory_))) {
      throw Error(Fault::usage, fmt::format("its cache, {}, is not the planner's", cache.writable),
                  "put the cache on a shared file system (--cache-dir), or pass --remote");
    }
    check_toolchains(order_, request.tools, out_, cache, environment_);
    request.archs = order_.archs;
    // Ninjas must not share a directory, so each task has an output directory of its own.
    Project project(request, out_, {}, cache, environment_);
    const Portions& mine = order_.tasks[index_];
    project.leave_out(
        [&](const Variant& variant) { return !mine.contains(project.describe(variant).path); });
    Progress progress;
    Builder builder(project, options, progress);
    told_.resize(builder.standings.size());
    // Whoever finds all objects there links them.
    builder.leaves_to_others = beyond_portions(project, mine, true);
    builder.observer = [&](const Action& action, const Report& report) {
      News news = step_news(action, report);
      add_finished(news, builder, request.mode);
      say(std::move(news));
    };
    builder.run();
    builder.finish_uploads();
    builder.added += project.store.added();
    add_counts(cache.writable, 0, 0, builder.added);
    remove_tree(out_);
    News last{News::Kind::ended};
    add_finished(last, builder, request.mode);
    say(std::move(last));
    return std::ranges::none_of(
        builder.standings, [](const Standing& standing) { return standing.failure.has_value(); });
  }

 private:
  [[nodiscard]] std::string for_planner(std::string_view text) const {
    return replace_all(text, out_, order_.out);
  }

  [[nodiscard]] News step_news(const Action& action, const Report& report) const {
    News news{News::Kind::step, "", for_planner(report.warnings)};
    news.label = action.goals[0].label;
    news.work = report.work;
    news.usage = report.usage;
    if (std::ranges::count(report.outcomes, Outcome::Ending::made, &Outcome::ending) > 0) {
      news.history = action.history;
      news.per_goal = per_goal(action, report.usage);
    }
    return news;
  }

  void add_finished(News& news, const Builder& builder, const Mode& mode) {
    for (std::size_t i = 0; i < told_.size(); ++i) {
      const Standing& standing = builder.standings[i];
      if (told_[i] || (!standing.resolution.product && !standing.failure)) {
        continue;
      }
      told_[i] = true;
      const Failure failure = standing.failure.value_or(Failure{});
      news.finished.push_back({artifact_path(*standing.variant, mode), standing.compiled,
                               standing.failure.has_value(), for_planner(failure.reason),
                               for_planner(failure.log), failure.key});
    }
  }

  const Environment& environment_;
  std::string directory_;
  std::size_t index_;
  std::string out_;
  ArrayOrder order_;
  std::vector<bool> told_;
};

}  // namespace

bool is_slurm_task(const Environment& environment) {
  return !environment.get(kTaskVariable).empty();
}

int run_slurm_task(Request request, const CachePlaces& cache, BuildOptions options,
                   const Environment& environment) {
  NodeTask task(environment);
  task.say({News::Kind::started});
  fit_to_allocation(options, environment);
  try {
    return task.build(std::move(request), cache, options) ? 0 : 1;
  } catch (const Error& error) {
    // Why a task was stopped is for Slurm to tell.
    if (error.fault() != Fault::interrupted) {
      task.say({News::Kind::fatal, "", error.what(), error.fault()});
    }
    throw;
  }
}

}  // namespace kjit
