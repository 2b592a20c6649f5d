#include "dist/forecast.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "aot/index.hpp"
#include "util/quantity.hpp"

namespace kjit::dist {
namespace {

/// When the last of the tasks ends, if each starts on the first lane to come free.
double makespan(const std::vector<Forecast::Task>& tasks, std::size_t lanes) {
  std::multiset<double> ends;
  for (const auto& task : tasks) {
    ends.insert((ends.size() < lanes ? 0 : ends.extract(ends.begin()).value()) + task.wall_seconds);
  }
  return ends.empty() ? 0 : *ends.rbegin();
}

/// How many workers to use. More of them shorten each one's part and add to the cost of starting,
/// and this balances the two.
std::size_t workers_for(double seconds_on_one) {
  constexpr double kStartSeconds = 2;
  constexpr double kMost = 256;
  return static_cast<std::size_t>(
      std::clamp(std::ceil(std::sqrt(seconds_on_one / kStartSeconds)), 1.0, kMost));
}

/// The relative sizes of the tasks, in waves of one task for each worker. Each wave but the last
/// has half of the work that is left.
std::vector<unsigned> shares_for(std::size_t workers, double seconds_each, std::size_t most_tasks) {
  constexpr double kShortestTask = 20;
  constexpr std::size_t kMostWaves = 6;
  std::size_t waves = 1;
  for (; waves < std::min(kMostWaves, most_tasks / workers) && seconds_each >= 2 * kShortestTask;
       ++waves) {
    seconds_each /= 2;
  }
  std::vector<unsigned> shares;
  for (std::size_t wave = 1; wave < waves; ++wave) {
    shares.insert(shares.end(), workers, 1U << (waves - 1 - wave));
  }
  shares.insert(shares.end(), workers, 1);
  return shares;
}

Forecast::Task task_of(const Part& part, const std::vector<Jobs>& artifacts, unsigned cpus) {
  std::set<Digest> counted;
  std::vector<std::uint64_t> peaks;
  double longest = 0;
  for (const auto& [artifact, assignment] : part.assignments) {
    for (const auto& job : artifacts[artifact]) {
      if (!assignment.includes(job.name)) {
        continue;
      }
      longest = std::max(longest, job.usage.seconds);
      if (job.shares != Job::Shares::everything || counted.insert(job.identity).second) {
        peaks.push_back(job.usage.peak_bytes);
      }
    }
  }
  std::ranges::sort(peaks, std::greater<>());
  peaks.resize(std::min<std::size_t>(peaks.size(), cpus));
  return {part.assignments, std::max(longest, part.seconds / cpus),
          std::accumulate(peaks.begin(), peaks.end(), std::uint64_t{0})};
}

}  // namespace

Forecast forecast(const std::vector<Jobs>& artifacts, const WorkerPool& pool) {
  Forecast result;
  std::set<Digest> counted;
  for (std::size_t i = 0; i < artifacts.size(); ++i) {
    for (const auto& job : artifacts[i]) {
      if (job.usage.seconds > result.longest.usage.seconds) {
        result.longest = job;
        result.longest_artifact = i;
      }
      if (job.shares != Job::Shares::everything || counted.insert(job.identity).second) {
        ++result.jobs;
        result.recorded_jobs += job.is_recorded ? 1 : 0;
      }
    }
  }
  result.cpus = pool.cpus;
  std::vector<Part> parts = partition(artifacts, {1}, false);
  const double seconds_on_one = parts[0].seconds / pool.cpus;
  result.workers = pool.workers > 0 ? pool.workers : workers_for(seconds_on_one);
  if (pool.most_tasks > 0) {
    result.workers = std::min(result.workers, pool.most_tasks);
  }
  if (result.workers > 1) {
    const double seconds_each = seconds_on_one / static_cast<double>(result.workers);
    parts = partition(artifacts, shares_for(result.workers, seconds_each, pool.most_tasks),
                      pool.spreads);
  }
  for (const auto& part : parts) {
    if (!part.assignments.empty()) {
      result.cpu_seconds += part.seconds;
      result.tasks.push_back(task_of(part, artifacts, pool.cpus));
      result.peak_bytes = std::max(result.peak_bytes, result.tasks.back().peak_bytes);
    }
  }
  std::ranges::stable_sort(result.tasks, std::greater<>(), &Forecast::Task::wall_seconds);
  result.wall_seconds = makespan(result.tasks, result.workers);
  return result;
}

std::string format_forecast(const Forecast& forecast, const Strings& paths) {
  if (forecast.tasks.empty()) {
    return {};
  }
  return fmt::format(
      "estimate, with recorded times for {} of {}:\n"
      "  CPU time     {:.2f} CPU hours ({})\n"
      "  wall time    {} on {} with {}{}\n"
      "  peak memory  {} on one worker\n"
      "  longest job  {}, {}{}\n",
      forecast.recorded_jobs, plural(forecast.jobs, "job"), forecast.cpu_seconds / 3600,
      format_duration(forecast.cpu_seconds), format_duration(forecast.wall_seconds),
      plural(forecast.workers, "worker"), plural(forecast.cpus, "CPU"),
      forecast.workers > 1 ? " each" : "", format_size(forecast.peak_bytes),
      format_duration(forecast.longest.usage.seconds), paths[forecast.longest_artifact],
      forecast.longest.name.empty() ? "" : ": " + forecast.longest.name);
}

std::string format_forecast_json(const Forecast& forecast, const Strings& paths) {
  using Json = nlohmann::ordered_json;
  Json root{{"cpu_hours", forecast.cpu_seconds / 3600},
            {"wall_seconds", forecast.wall_seconds},
            {"peak_bytes", forecast.peak_bytes},
            {"workers", forecast.workers},
            {"cpus", forecast.cpus},
            {"jobs", forecast.jobs},
            {"recorded_jobs", forecast.recorded_jobs},
            {"longest_job", nullptr},
            {"tasks", Json::array()}};
  for (const auto& task : forecast.tasks) {
    Json members = Json::array();
    for (const auto& [artifact, assignment] : task.assignments) {
      members.push_back({{"path", paths[artifact]}});
      if (!assignment.is_whole()) {
        members.back()[assignment.is_home ? "except" : "only"] = assignment.units;
      }
    }
    root["tasks"].push_back({{"wall_seconds", task.wall_seconds},
                             {"peak_bytes", task.peak_bytes},
                             {"artifacts", members}});
  }
  if (!forecast.tasks.empty()) {
    root["longest_job"] = {{"artifact", paths[forecast.longest_artifact]},
                           {"job", forecast.longest.name},
                           {"seconds", forecast.longest.usage.seconds},
                           {"peak_bytes", forecast.longest.usage.peak_bytes}};
  }
  return aot::dump_json(root);
}

}  // namespace kjit::dist
