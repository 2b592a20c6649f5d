// What a Slurm build submits, and when.
#include "dist/slurm/build.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>

#include <algorithm>
#include <csignal>

#include "dist/jobs.hpp"
#include "dist/slurm/task.hpp"
#include "util/glob.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"
#include "util/signals.hpp"

namespace kjit::dist {
namespace {

bool is_on_nfs(const std::string& directory) {
  struct statfs system{};
  return statfs(directory.c_str(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

/// An array's name, "kjit-COMMAND-RANDOM", without its random part. COMMAND is a digest of the
/// build's request and settings.
std::string prefix_of(const std::string& name) { return name.substr(0, name.rfind('-') + 1); }

template <class T>
T within_limit(T wanted, T limit) {
  return limit > 0 ? std::min(wanted, limit) : wanted;
}

}  // namespace

WorkerPool slurm_pool(const SlurmOptions& options, const SlurmClient& client,
                      const SlurmLimits& limits, const std::vector<Jobs>& artifacts) {
  constexpr std::uint64_t kUsualCpus = 8;
  WorkerPool pool{options.workers, client.chosen_cpus() > 0 ? client.chosen_cpus() : options.cpus,
                  limits.tasks, true};
  if (pool.cpus > 0) {
    return pool;
  }
  // No more CPUs than can be kept busy until the longest job ends, or than have memory.
  const Forecast alone = forecast(artifacts, {});
  const double busy = alone.cpu_seconds / std::max(alone.longest.usage.seconds, 1.0) /
                      static_cast<double>(std::max<std::size_t>(options.workers, 1));
  std::uint64_t cpus = std::min(kUsualCpus, static_cast<std::uint64_t>(busy) + 1);
  cpus = within_limit<std::uint64_t>(within_limit<std::uint64_t>(cpus, alone.jobs), limits.cpus);
  if (const auto memory =
          within_limit(options.memory > 0 ? options.memory : limits.memory, limits.memory)) {
    cpus = std::min(cpus, memory / std::max<std::uint64_t>(alone.peak_bytes, 1));
  }
  pool.cpus = static_cast<unsigned>(std::max<std::uint64_t>(cpus, 1));
  return pool;
}

SlurmBuild::SlurmBuild(plan::Planner& planner, build::Builder& builder, SlurmOptions options,
                       const Timings& timings, const Digest& settings, Progress& progress)
    : planner_(planner),
      builder_(builder),
      options_(std::move(options)),
      timings_(timings),
      progress_(progress),
      client_(options_.sbatch, planner.environment),
      home_(path::join(path::join(planner.out, kOutputMarker), "slurm")),
      history_(planner.store.places()) {
  // The digest covers no host, since the rerun may be on another login node.
  const Digest command = hash_value(std::tuple(planner.request, planner.store.places(), settings,
                                               options_.force, path::absolute(".")));
  prefix_ = fmt::format("kjit-{:.10}-", command.hex());
  for (auto& state : builder.states) {
    Item& item = items_.emplace_back(Item{planner.path_of(*state.variant), state});
    by_path_[item.path] = &item;
  }
}

void SlurmBuild::run() {
  // Planning first shows a manifest's errors before Slurm's.
  builder_.plan();
  if (!lock_) {
    lock_.emplace(home_ + "/lock").take(hash(prefix_), "the Slurm jobs of this build");
  }
  try {
    adopt();
    run_arrays();
  } catch (...) {
    if (interrupting_signal() != SIGHUP && !leaves_jobs_) {
      clean_up();
    } else {
      log::warning("the Slurm jobs go on; the same command picks them up");
    }
    throw;
  }
  clean_up();
}

void SlurmBuild::adopt() {
  Strings names = list_directory(home_);
  // The arrays of another build that is running now are left to that build.
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with("kjit-") ||
           (prefix_of(name) != prefix_ && lock_->is_taken(hash(prefix_of(name))));
  });
  if (names.empty()) {
    return;
  }
  leaves_jobs_ = true;
  auto queues = client_.queue(names);
  leaves_jobs_ = false;
  for (const auto& name : names) {
    const std::string directory = path::join(home_, name);
    auto request = prefix_of(name) == prefix_ ? read_request(directory) : std::nullopt;
    const auto is_live = [](const auto& task) { return !task.second.is_over(); };
    if (!request && std::ranges::any_of(queues[name], is_live)) {
      log::warning(
          "jobs of an earlier build with other options still run; `scancel --name={}` ends them",
          name);
    } else if (!request) {
      remove_tree(directory);
      remove_tree(cache_probe(planner_.store.places(), directory));
    } else {
      Array& array = add_array(directory, std::move(*request));
      std::size_t live = 0;
      for (std::size_t i = 0; i < array.tasks.size(); ++i) {
        read_task(array, i, true);
        const auto queued = queues[name].find(i);
        Task& task = array.tasks[i];
        task.is_over = task.has_ended || queued == queues[name].end() || queued->second.is_over();
        live += task.is_over ? 0 : 1;
      }
      if (live > 0) {
        log::info("picking up {} of the Slurm job {}", plural(live, "task"), name);
      }
    }
  }
  builder_.ask_remote_again();
  builder_.plan();
}

SlurmBuild::Array& SlurmBuild::add_array(std::string directory, ArrayRequest request) {
  Array& array = arrays_.emplace_back(Array{std::move(directory), std::move(request)});
  for (const auto& assignments : array.request.tasks) {
    Task& task = array.tasks.emplace_back();
    for (const auto& [path, assignment] : assignments) {
      if (const auto known = by_path_.find(path); known != by_path_.end()) {
        task.members.push_back(known->second);
        known->second->was_spread |= !assignment.is_whole();
      }
    }
  }
  return array;
}

bool SlurmBuild::is_open(const Item& item) const {
  return !item.state.failure &&
         (!item.state.resolution.product || (options_.force && !item.is_reported));
}

void SlurmBuild::run_arrays() {
  const auto count_open = [&] {
    return static_cast<std::size_t>(
        std::ranges::count_if(items_, [&](const Item& item) { return is_open(item); }));
  };
  for (auto& item : items_) {
    item.is_counted = !is_open(item);
    if (options_.force) {
      item.state.reason = "--force";
    }
  }
  built_ = 0;
  wanted_ = count_open();
  if (wanted_ == 0) {
    return;
  }
  log::info("building {} of {} on Slurm", wanted_, plural(items_.size(), "artifact"));
  client_.require_commands();
  limits_ = client_.limits();
  progress_.expect(wanted_, 0, 1);
  while (!is_stopping_ && count_open() > 0) {
    if (const auto open = unassigned(); !open.empty() && !is_stopping_) {
      submit(open);
    }
    watch();
    replan();
  }
}

void SlurmBuild::replan() {
  // An NFS client may go on for a minute believing that a file is absent.
  constexpr double kAttributeSeconds = 70;
  const auto lacks_its_entry = [&](const Item& item) { return item.is_reported && is_open(item); };
  builder_.ask_remote_again();
  builder_.plan();
  const bool may_lag = options_.shares_cache && is_on_nfs(planner_.store.places().writable);
  for (const Stopwatch waited; may_lag && std::ranges::any_of(items_, lacks_its_entry) &&
                               waited.seconds() < kAttributeSeconds;
       builder_.plan()) {
    progress_.doing("waiting for the file server to show the new entries");
    poll(nullptr, 0, 2000);
  }
}

SlurmBuild::Items SlurmBuild::unassigned() {
  std::set<const Item*> assigned;
  for (const auto& array : arrays_) {
    for (const auto& task : array.tasks) {
      if (!task.is_over) {
        assigned.insert(task.members.begin(), task.members.end());
      }
    }
  }
  Items open;
  for (auto& item : items_) {
    if (!is_open(item) || assigned.contains(&item)) {
      continue;
    }
    item.is_reported = false;
    if (item.tries > options_.retries + (item.was_spread ? 1 : 0)) {
      give_up(item);
    } else {
      open.push_back(&item);
    }
  }
  return open;
}

void SlurmBuild::give_up(Item& item) {
  build::VariantState& state = item.state;
  const std::string reason =
      fmt::format("gave up after {} on Slurm: {}", plural(item.tries, "attempt"), item.cause);
  state.resolution.product.reset();
  state.failure = {reason, item.log + reason + "\n"};
  planner_.resolve(*state.variant, planner_.request.mode, [&](const Step& step) {
    auto stored = planner_.find(step);
    state.failure->key = stored ? state.failure->key : step.goals[0].key.digest();
    return stored;
  });
  is_stopping_ = !options_.keep_going;
}

Error SlurmBuild::refusal_error(const std::string& more) const {
  std::string text = "no node is left that has the planner's toolchain";
  for (const auto& [node, difference] : refused_) {
    text += fmt::format("\n  {}: {}", node, difference);
  }
  return {Fault::toolchain, text + (more.empty() ? "" : "\n  " + more),
          "give all nodes the same compilers, or run kjit on one of them"};
}

void SlurmBuild::submit(const Items& items) {
  // Where this many nodes are refused and none has done any work, the planner's toolchain is the
  // one that differs.
  constexpr std::size_t kMostRefused = 8;
  if (!refused_.empty() && (refused_.size() == limits_.nodes ||
                            (refused_.size() >= kMostRefused && builder_.spans.empty()))) {
    throw refusal_error("");
  }
  progress_.doing("submitting to Slurm");
  planner_.store.prepare_to_write();
  VariantList variants;
  for (Item* item : items) {
    variants.push_back(item->state.variant);
    ++item->tries;
    item->cause.clear();
  }
  history_.save();
  const auto jobs = remaining_jobs(planner_, variants, timings_, options_.force);
  while (true) {
    const Forecast plan = forecast(jobs, slurm_pool(options_, client_, limits_, jobs));
    try {
      return submit_array(plan, items);
    } catch (const Error& error) {
      // Limits of an account or a QOS show only in what sbatch says.
      const std::string said = lower(error.what());
      if (plan.tasks.size() > 1 &&
          (contains(said, "job array specification") || contains(said, "maxsubmit"))) {
        limits_.tasks = plan.tasks.size() / 2;
        log::info("Slurm refuses {} tasks, so there will be fewer", plan.tasks.size());
        std::ranges::for_each(arrays_.back().tasks, [](Task& task) { task.is_over = true; });
        continue;
      }
      if (error.fault() == Fault::failed && !refused_.empty()) {
        throw refusal_error(error.what());
      }
      throw;
    }
  }
}

void SlurmBuild::submit_array(const Forecast& plan, const Items& items) {
  // A task that is cut off loses only its running jobs, so the margins need not be wide.
  constexpr double kSpareSeconds = 600;
  constexpr double kRecordedMargin = 2;
  constexpr double kGuessedMargin = 20;
  ArrayRequest request{{}, planner_.request.archs, {}, planner_.out, options_.shares_cache};
  const double margin = plan.recorded_jobs == plan.jobs ? kRecordedMargin : kGuessedMargin;
  request.seconds = kSpareSeconds + plan.tasks[0].wall_seconds * margin;
  request.memory = plan.peak_bytes + plan.peak_bytes / 4 + kGiB / 2;
  for (const auto& task : plan.tasks) {
    Assignments& assignments = request.tasks.emplace_back();
    for (const auto& [member, assignment] : task.assignments) {
      const Item& item = *items[member];
      const Variant& variant = *item.state.variant;
      assignments[item.path] = assignment;
      request.seconds = std::max(request.seconds, item.seconds);
      request.memory = std::max(request.memory, item.memory);
      add_once(request.toolchains, toolchain_id(planner_, variant.vendor, variant.engine));
    }
  }
  request.seconds = within_limit(request.seconds, limits_.seconds);
  request.memory = within_limit(within_limit(request.memory, options_.memory), limits_.memory);

  const std::string name = prefix_ + hash(temporary_name("")).hex().substr(0, 8);
  Array& array = add_array(path::join(home_, name), request);
  for (const auto& refused : refused_) {
    array.excluded_nodes.push_back(refused.first);
  }
  Strings command{"env", fmt::format("{}={}", kTaskVariable, array.directory)};
  append(command, options_.command);
  write_array(array.directory, request, command);
  write_file(cache_probe(planner_.store.places(), array.directory), "");
  const std::size_t at_once = std::min(plan.workers, plan.tasks.size());
  const std::string id =
      client_.submit({name, array.directory + "/script", array.directory, plan.tasks.size(),
                      at_once, plan.cpus, limits_.knows_memory ? request.memory : 0,
                      request.seconds, array.excluded_nodes, options_.variables});
  for (std::size_t i = 0; i < plan.tasks.size(); ++i) {
    array.tasks[i].expected_seconds = plan.tasks[i].wall_seconds;
    array.tasks[i].seen.id = plan.tasks.size() > 1 ? fmt::format("{}_{}", id, i) : id;
  }
  log::info("submitted the Slurm job {}: {} in {} with {} each, {} at once", id,
            plural(items.size(), "artifact"), plural(plan.tasks.size(), "task"),
            plural(plan.cpus, "CPU"), at_once);
}

void SlurmBuild::clean_up() {
  for (const auto& array : arrays_) {
    if (!std::ranges::all_of(array.tasks, &Task::is_over)) {
      log::info("cancelling the Slurm job {}", path::name(array.directory));
      client_.cancel(path::name(array.directory));
    }
    remove_tree(array.directory);
    remove_tree(cache_probe(planner_.store.places(), array.directory));
  }
  arrays_.clear();
  history_.save();
}

}  // namespace kjit::dist
