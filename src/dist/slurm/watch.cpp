// How a Slurm build follows its tasks, through their events and through the queue.
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>

#include "dist/slurm/build.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"
#include "util/signals.hpp"

namespace kjit::dist {
namespace {

/// How many unfit nodes an artifact may meet before that counts as a try.
constexpr std::size_t kMostRefusals = 64;

enum class Ending : std::uint8_t { out_of_time, out_of_memory, taken_away, unknown };

/// While a job is COMPLETING, only its reason tells how it ended.
Ending ending_of(const QueuedTask& task) {
  if (task.state == "TIMEOUT" || task.reason == "TimeLimit") {
    return Ending::out_of_time;
  }
  if (task.state == "OUT_OF_MEMORY" || task.reason == "OutOfMemory") {
    return Ending::out_of_memory;
  }
  const bool was_ended =
      is_one_of(task.state, {"CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"});
  return was_ended || task.reason == "NodeDown" ? Ending::taken_away : Ending::unknown;
}

std::string describe_end(const QueuedTask& task) {
  const auto reason = is_one_of(task.reason, {"", "None"}) ? "" : " (" + task.reason + ")";
  return task.is_over() ? "ended as " + task.state + reason : "left the queue";
}

std::string last_lines(const std::string& file) {
  constexpr std::size_t kMost = 20;
  const std::string text = try_read_file(file).value_or("");
  const auto all = lines(text);
  std::string last;
  for (std::size_t i = all.size() - std::min(all.size(), kMost); i < all.size(); ++i) {
    last.append(all[i]).append("\n");
  }
  return last;
}

using Result = Event::Finished::Result;

}  // namespace

void SlurmBuild::on_finished(Task& task, const Event::Finished& finished) {
  const auto known = by_path_.find(finished.path);
  if (known == by_path_.end()) {
    return;
  }
  Item& item = *known->second;
  // A node's limit may be what killed a step, so the next task asks for more.
  if (finished.result == Result::killed) {
    task.lacks_memory = true;
    task.error = finished.reason;
    return;
  }
  if (finished.result == Result::failed) {
    item.state.resolution.product.reset();
    item.state.failure = {finished.reason, finished.log, finished.key};
    task.has_failure = true;
    if (std::exchange(shown_log_, finished.log) != finished.log) {
      log::relay(log::Level::warning, finished.log);
    }
  } else {
    item.is_reported = true;
    item.state.compiled = item.state.compiled || finished.compiled;
  }
  if (std::exchange(item.is_counted, true)) {
    return;
  }
  progress_.started(0, "", 0);
  progress_.finished(0, "");
  ++built_;
  if (!log::on_terminal() || log::shows(log::Level::debug)) {
    log::info("[{}/{}] {}: {} on {}", built_, wanted_, finished.path,
              finished.result == Result::failed ? "failed" : "done", task.seen.node);
  }
}

void SlurmBuild::on_step(Task& task, const Event& event) {
  exec::Work& work = builder_.work;
  work = {work.compiles + event.work.compiles, work.links + event.work.links,
          work.generators + event.work.generators};
  const double start = std::max(clock_.seconds() - event.usage.seconds, 0.0);
  const auto lane = std::ranges::find_if(lane_ends_, [&](double end) { return end <= start; });
  const auto index = static_cast<std::size_t>(lane - lane_ends_.begin());
  lane_ends_.resize(std::max(lane_ends_.size(), index + 1));
  lane_ends_[index] = start + event.usage.seconds;
  builder_.spans.push_back({fmt::format("{} on {}", event.label, task.seen.node), start,
                            event.usage.seconds, index, event.usage.peak_bytes});
  if (!event.text.empty()) {
    log::write(log::Level::warning, fmt::format("while building {}:\n{}", event.label, event.text));
  }
}

void SlurmBuild::on_error(Task& task, const Event& event) {
  if (event.fault == Fault::usage) {
    throw Error(Fault::usage, fmt::format("on the node {}: {}", event.node, event.text));
  }
  task.error = event.text;
  task.is_refused = event.fault == Fault::toolchain;
  if (task.is_refused && refused_.emplace(event.node, event.text).second) {
    log::warning("the node {} is refused, since its toolchain differs: {}", event.node, event.text);
  }
}

void SlurmBuild::read_task(Array& array, std::size_t index, bool is_old) {
  Task& task = array.tasks[index];
  for (const auto& event :
       read_events(task_file(array.directory, index, "news"), task.events_offset)) {
    task.seen.node = event.node;
    task.has_ended = event.kind == Event::Kind::ended || event.kind == Event::Kind::fatal;
    if (event.kind == Event::Kind::started) {
      task.running.emplace();
    }
    if (event.per_goal.seconds > 0) {
      history_.note(event.history, event.per_goal);
    }
    if (event.kind == Event::Kind::step && !is_old) {
      on_step(task, event);
    }
    if (event.kind == Event::Kind::fatal && !is_old) {
      on_error(task, event);
    }
    // The source of an old failure may have been mended since.
    for (const auto& finished : event.finished) {
      if (!is_old) {
        on_finished(task, finished);
      } else if (finished.result == Result::done && by_path_.contains(finished.path)) {
        by_path_[finished.path]->is_reported = true;
      }
    }
  }
}

bool SlurmBuild::close(Array& array, std::size_t index) {
  Task& task = array.tasks[index];
  task.is_over = true;
  is_stopping_ = is_stopping_ || (task.has_failure && !options_.keep_going);
  const std::string who = fmt::format("task {}{}", task.seen.id.empty() ? "?" : task.seen.id,
                                      task.seen.node.empty() ? "" : " on " + task.seen.node);
  const Ending ending = task.lacks_memory ? Ending::out_of_memory
                        : task.has_ended  ? Ending::taken_away
                                          : ending_of(task.seen);
  std::string cause = !task.error.empty() ? fmt::format("{}: {}", who, task.error)
                      : task.has_ended    ? who + " ended without it"
                                          : fmt::format("{} {}", who, describe_end(task.seen));
  if (!task.running && ending == Ending::unknown) {
    cause += fmt::format(" before kjit started; nodes must see {} and {}", options_.command[0],
                         array.directory);
  }
  constexpr const char* kNoEntry =
      " built it, but this machine finds no entry for its own sources, headers and libraries";
  const std::string output = last_lines(task_file(array.directory, index, "log"));
  std::size_t undone = 0;
  for (Item* member : task.members) {
    Item& item = *member;
    const bool did_its_part =
        item.is_reported ||
        (task.has_ended && task.error.empty() && !array.request.tasks[index][item.path].is_whole());
    if (!did_its_part || item.cause.empty()) {
      item.log = output;
      item.cause = did_its_part ? who + kNoEntry : cause;
    }
    undone += !did_its_part && is_open(item) ? 1 : 0;
    // Slurm may forget a job before anyone has seen why it ended.
    const bool needs_time = ending == Ending::out_of_time || ending == Ending::unknown;
    const bool needs_memory = ending == Ending::out_of_memory || ending == Ending::unknown;
    item.seconds = std::max(item.seconds, array.request.seconds * (needs_time ? 2 : 1));
    item.memory = std::max(item.memory, array.request.memory * (needs_memory ? 2 : 1));
    // Meeting an unfit node is no try, since the next one goes elsewhere.
    if (task.is_refused && item.tries > 0 && !has(array.excluded_nodes, task.seen.node) &&
        ++item.refusals <= kMostRefusals) {
      --item.tries;
    }
  }
  if (undone > 0 && !task.is_refused && !is_stopping_) {
    log::warning("{}; it leaves {} to do", cause, plural(undone, "artifact"));
  }
  return undone > 0;
}

bool SlurmBuild::poll_queue() {
  constexpr double kLongestOutage = 900;
  Strings names;
  for (const auto& array : arrays_) {
    if (!std::ranges::all_of(array.tasks, &Task::is_over)) {
      names.push_back(path::name(array.directory));
    }
  }
  std::map<std::string, Queue> queues;
  try {
    queues = client_.queue(names);
    outage_.reset();
  } catch (const Error& error) {
    leaves_jobs_ = outage_ && outage_->seconds() > kLongestOutage;
    if (error.fault() != Fault::failed || leaves_jobs_) {
      throw;
    }
    if (!outage_) {
      outage_.emplace();
      log::warning("{}; trying again", error.what());
    }
    return false;
  }
  bool has_undone = false;
  for (auto& array : arrays_) {
    const Queue& queue = queues[path::name(array.directory)];
    for (std::size_t i = 0; i < array.tasks.size(); ++i) {
      Task& task = array.tasks[i];
      if (task.is_over) {
        continue;
      }
      const auto queued = queue.find(i);
      if (queued != queue.end()) {
        const std::string node = task.seen.node;
        task.seen = queued->second;
        task.seen.node = node.empty() ? task.seen.node : node;
      }
      // A second poll gives the end record time to arrive, and COMPLETING time to turn into a
      // cause.
      task.polls_missed = queued == queue.end() || task.seen.is_over() ? task.polls_missed + 1 : 0;
      read_task(array, i);
      if (task.polls_missed > 1) {
        has_undone = close(array, i) || has_undone;
      }
    }
  }
  return has_undone;
}

void SlurmBuild::show_progress() {
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::string reason;
  double longest = 0;
  double sum = 0;
  for (const auto& array : arrays_) {
    for (const auto& task : array.tasks) {
      if (task.is_over) {
        continue;
      }
      ++(task.running ? running : waiting);
      if (!task.running && reason.empty() && !is_one_of(task.seen.reason, {"", "None"})) {
        reason = " (" + task.seen.reason + ")";
      }
      // A task that has overrun is taken to be near its end.
      const double taken = task.running ? task.running->seconds() : 0;
      const double left = std::max(task.expected_seconds - taken, taken / 4);
      longest = std::max(longest, left);
      sum += left;
    }
  }
  const double left =
      std::max(longest, sum / static_cast<double>(std::max<std::size_t>(running, 1)));
  progress_.doing(
      fmt::format("[{}/{}] {}{} running, {} queued{}", built_, wanted_,
                  running > 0 ? fmt::format("about {} left; ", format_duration(left)) : "",
                  plural(running, "Slurm task"), waiting, reason));
}

void SlurmBuild::watch() {
  // The controller serves a whole cluster, so a long build asks it seldom.
  const auto next_look = [&] {
    return clock_.seconds() + std::clamp(clock_.seconds() / 30, 1.0, 30.0);
  };
  bool has_undone = false;
  for (double look = next_look(); !is_stopping_;) {
    std::size_t live = 0;
    for (auto& array : arrays_) {
      for (std::size_t i = 0; i < array.tasks.size(); ++i) {
        if (array.tasks[i].is_over) {
          continue;
        }
        read_task(array, i);
        has_undone = (array.tasks[i].has_ended && close(array, i)) || has_undone;
        live += array.tasks[i].is_over ? 0 : 1;
      }
    }
    if (live == 0) {
      return;
    }
    // What tasks leave undone until then goes into one new array.
    if (clock_.seconds() >= look) {
      if (poll_queue() || has_undone) {
        return;
      }
      look = next_look();
    }
    show_progress();
    // Reading each task's events is a request to the file server, so many tasks are read less
    // often.
    poll(nullptr, 0, static_cast<int>(std::min<std::size_t>(100 + 10 * live, 3000)));
    stop_if_interrupted();
  }
}

}  // namespace kjit::dist
