#include "report/overview.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "dist/forecast.hpp"
#include "dist/jobs.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::report {
namespace {

/// Scales the times of jobs that share work, so that they add up to the time they take together.
void divide_shared_time(std::vector<dist::Jobs>& artifacts) {
  std::map<Digest, std::vector<dist::Job*>> sharers;
  for (auto& jobs : artifacts) {
    for (auto& job : jobs) {
      if (job.is_recorded && job.shares != dist::Job::Shares::nothing) {
        sharers[job.identity].push_back(&job);
      }
    }
  }
  for (const auto& [identity, jobs] : sharers) {
    std::vector<dist::Jobs> apart;
    double alone = 0;
    for (const dist::Job* job : jobs) {
      apart.push_back({*job});
      alone += job->usage.seconds;
    }
    if (jobs.size() == 1 || alone <= 0) {
      continue;
    }
    const double together = dist::forecast(apart, dist::WorkerPool{}).cpu_seconds;
    for (dist::Job* job : jobs) {
      job->usage.seconds *= together / alone;
    }
  }
}

/// Where the last build got each artifact from, by path. Empty if status.json is lost or damaged.
std::map<std::string, std::string> last_origins(const std::string& out) {
  std::map<std::string, std::string> origins;
  try {
    const auto status =
        nlohmann::json::parse(try_read_file(path::join(out, "status.json")).value_or(""));
    for (const auto& row : status.at("artifacts")) {
      origins[row.value("path", "")] = row.value("origin", "");
    }
  } catch (const nlohmann::json::exception&) {
    origins.clear();
  }
  return origins;
}

/// Cuts the middle out of a long log, since its first errors are at the start and its verdict at
/// the end.
std::string shortened_log(const std::string& file, std::size_t most) {
  std::string text = try_read_file(file).value_or("(the log cannot be read)");
  if (text.size() <= most) {
    return text;
  }
  return fmt::format("{}\n[{} left out]\n{}", text.substr(0, most - most / 4),
                     format_size(text.size() - most), text.substr(text.size() - most / 4));
}

void add_logs(Overview& overview, std::size_t failed) {
  constexpr std::size_t kKiB = 1024;
  const std::size_t most = std::clamp<std::size_t>(8 * kMiB / (failed + 1), 2 * kKiB, 128 * kKiB);
  std::map<Digest, std::size_t> places;
  for (auto& item : overview.items) {
    if (item.row.log.empty()) {
      continue;
    }
    std::string text = shortened_log(item.row.log, most);
    const auto [place, is_new] = places.try_emplace(hash(text), overview.logs.size());
    if (is_new) {
      overview.logs.push_back(std::move(text));
    }
    item.log = place->second;
  }
}

void add_time(std::optional<double>& sum, const std::optional<double>& seconds) {
  if (seconds) {
    sum = sum.value_or(0) + *seconds;
  }
}

void add_to_group(Overview::Group& group, const Overview::Item& item) {
  const aot::Contents& contents = item.row.artifact.contents;
  ++group.artifacts;
  group.ready += item.row.state == build::State::ready ? 1 : 0;
  group.failed += item.row.state == build::State::failed ? 1 : 0;
  add_time(group.seconds, item.seconds);
  group.bytes += contents.bytes;
  for (const auto& kernel : contents.kernels) {
    group.registers = std::max(group.registers, kernel.registers);
    group.spilling_kernels += kernel.spill_bytes > 0 ? 1 : 0;
  }
}

std::vector<Overview::Group> totals_by(const std::vector<Overview::Item>& items,
                                       const std::function<std::string(const Artifact&)>& name_of) {
  std::map<std::string, Overview::Group> by_name;
  for (const auto& item : items) {
    if (item.row.state != build::State::skipped) {
      add_to_group(by_name[name_of(item.row.artifact)], item);
    }
  }
  std::vector<Overview::Group> groups;
  for (const auto& [name, group] : by_name) {
    groups.emplace_back(group).name = name;
  }
  std::ranges::stable_sort(groups, std::greater<>(), &Overview::Group::seconds);
  return groups;
}

}  // namespace

std::map<std::string, double> recorded_seconds(plan::Planner& planner,
                                               const std::vector<Variant>& variants,
                                               const Status& status) {
  dist::VariantList built;
  Strings paths;
  // The rows of other builds follow those of the variants.
  for (std::size_t i = 0; i < std::min(status.rows.size(), variants.size()); ++i) {
    if (!status.rows[i].artifact.contents.sha256.empty()) {
      built.push_back(&variants[i]);
      paths.push_back(status.rows[i].artifact.path);
    }
  }
  std::vector<dist::Jobs> artifacts = dist::remaining_jobs(planner, built, {}, true);
  divide_shared_time(artifacts);
  std::map<std::string, double> seconds;
  for (std::size_t i = 0; i < artifacts.size(); ++i) {
    for (const auto& job : artifacts[i]) {
      if (job.is_recorded) {
        seconds[paths[i]] += job.usage.seconds;
      }
    }
  }
  return seconds;
}

Overview overview_of(const Status& status, const std::string& out,
                     const std::map<std::string, double>& times) {
  Overview overview{out, format_summary(status)};
  overview.cache = status.cache;
  auto origins = last_origins(out);
  for (const auto& row : status.rows) {
    Overview::Item& item = overview.items.emplace_back(Overview::Item{row});
    item.row.origin = row.state == build::State::ready ? origins[row.artifact.path] : "";
    if (const auto time = times.find(row.artifact.path); time != times.end()) {
      item.seconds = time->second;
    }
    if (!item.row.origin.empty() && item.row.origin != "compiled") {
      ++overview.reused;
      add_time(overview.saved_seconds, item.seconds);
    }
    if (row.state != build::State::skipped) {
      add_to_group(overview.total, item);
    }
  }
  add_logs(overview, overview.total.failed);
  overview.specs = totals_by(overview.items, &Artifact::spec);
  overview.archs = totals_by(overview.items, arch_list);
  const std::string trace = path::join(out, kTraceFile);
  overview.spans = parse_trace(try_read_file(trace).value_or(""));
  overview.built_at = Disk().stamp(trace).modified_ns / 1'000'000'000;
  return overview;
}

}  // namespace kjit::report
