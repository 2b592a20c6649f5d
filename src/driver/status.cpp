#include "driver/status.hpp"

#include <ranges>

#include "build/faults.hpp"
#include "cache/local/upkeep.hpp"
#include "dist/shard.hpp"
#include "jit/coverage.hpp"
#include "net/listing.hpp"
#include "target/choose.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/progress.hpp"

namespace kjit::driver {
namespace {

using build::BuildLog, build::Row, build::State, report::Overview, report::Status;

/// Rows from the build log alone, for a directory whose manifests are unknown or invalid.
std::vector<Row> unchecked_rows(const BuildLog& build_log, const std::string& why) {
  std::vector<Row> rows;
  for (const auto& [path, record] : build_log.records) {
    rows.push_back(record.has_file()
                       ? Row{record.artifact, State::stale, "", "cannot be checked: " + why}
                   : record.failure.empty()
                       ? Row{record.artifact, State::missing, "", describe(record.why_lacking())}
                       : Row{record.artifact, State::failed, "", record.failure});
  }
  return rows;
}

/// Rows for a machine without the toolkit or the manifests. They come from the same checks that
/// `pack` and `publish` make.
std::vector<Row> shipped_rows(const std::string& out, const BuildLog& build_log,
                              const cache::CachePlaces& cache, const Environment& environment) {
  std::map<std::string, Row> by_path;
  for (const auto& [path, record] : build_log.records) {
    by_path[path] = {record.artifact, State::ready, "aot", "intact"};
  }
  const auto all = [](const Artifact& /*artifact*/) { return true; };
  for (const auto& row : build::faults_of(out, build_log, all, cache, environment)) {
    by_path[row.artifact.path] = row;
  }
  const auto rows = std::views::values(by_path);
  return {rows.begin(), rows.end()};
}

/// Drops the variants of other shards, so that a shard's directory does not report them as missing.
void narrow_to_built_shard(const std::string& out, plan::Selection& selected) {
  const std::string file = path::join(out + "/aot", dist::kShardFile);
  if (const auto text = try_read_file(file)) {
    const dist::Shard shard = dist::parse_shard_file(*text, file);
    selected.leave_out([&](const std::string& path) {
      return !path.empty() && !std::ranges::binary_search(shard.artifacts, path);
    });
  }
}

/// Adds rows for faulty artifacts of earlier builds, since those are shipped along with the last
/// build's. An empty `archs` selects all.
void add_other_faults(const plan::Planner& planner, const BuildLog& build_log, const Archs& archs,
                      std::vector<Row>& rows) {
  std::set<std::string> shown;
  for (const auto& row : rows) {
    shown.insert(row.artifact.path);
  }
  const auto is_wanted = [&](const Artifact& artifact) {
    return !shown.contains(artifact.path) &&
           net::passes({artifact.name, artifact.spec, artifact.archs, {artifact.path}}, {archs});
  };
  if (std::ranges::any_of(build_log.records,
                          [&](const auto& record) { return is_wanted(record.second.artifact); })) {
    append(rows, build::faults_of(planner.out, build_log, is_wanted, planner.store.places(),
                                  planner.environment));
  }
}

/// Marks all ready rows stale if index.json or checksums.txt is damaged, since both are shipped
/// too.
void check_index(const std::string& out, const BuildLog& build_log, std::vector<Row>& rows) {
  const aot::Index index = build::index_of(build_log);
  const std::string on_disk = try_read_file(out + "/aot/index.json").value_or("");
  const std::string text = hash(on_disk) == build_log.index ? on_disk : aot::format_index(index);
  for (const auto& [name, expected] :
       {std::pair{"index.json", text}, {"checksums.txt", format_checksums(index, text)}}) {
    if (try_read_file(out + "/aot/" + name) == expected) {
      continue;
    }
    for (auto& row : rows) {
      if (row.state == State::ready) {
        row = {row.artifact, State::stale, "", fmt::format("aot/{} is missing or damaged", name)};
      }
    }
  }
}

}  // namespace

std::pair<Status, Overview> status_of(const StatusQuery& query, Environment& environment) {
  const Request& given = query.request;
  const cache::CachePlaces& cache = query.cache;
  const std::string out = path::absolute(query.out);
  const BuildLog build_log = build::load_build_log(out);
  Status status;
  std::map<std::string, double> times;
  if (given.manifests.empty() && build_log.request.manifests.empty()) {
    if (!query.aot.empty()) {
      throw Error(Fault::usage, "--aot needs manifests, which say what to look for",
                  "`kjit inspect DIR` shows what a directory holds");
    }
    if (build_log.records.empty()) {
      throw Error(Fault::usage, "there is no build in " + out, "name manifests, or pass --out");
    }
    status.rows = unchecked_rows(build_log, "the record of the last build is lost");
  } else if (!query.aot.empty() || jit::lacks_specs(given.manifests)) {
    status.rows =
        jit::coverage(plan::request_or_last(given, query.archs, build_log.request, environment),
                      query.aot.empty() ? Strings{out} : query.aot, environment);
  } else {
    const Progress progress;
    environment.fall_back_on(build_log.variables);
    Request request = plan::request_or_last(given, query.archs, build_log.request, environment);
    try {
      plan::Planner planner(std::move(request), out, cache, environment);
      build::OutputState state(planner, build_log);
      plan::Selection selected(planner);
      if (given.manifests.empty()) {
        narrow_to_built_shard(out, selected);
      }
      for (const auto& variant : selected.variants) {
        status.rows.push_back(state.judge(variant));
      }
      check_index(out, build_log, status.rows);
      if (given.manifests.empty() && given.only.empty()) {
        add_other_faults(planner, build_log, target::given_archs(query.archs), status.rows);
      }
      if (query.wants_overview) {
        times = report::recorded_seconds(planner, selected.variants, status);
      }
    } catch (const Error& error) {
      if (!given.manifests.empty() || !given.only.empty() || !query.archs.empty() ||
          error.fault() == Fault::interrupted) {
        throw;
      }
      if (error.fault() == Fault::toolchain ||
          std::ranges::none_of(build_log.request.manifests,
                               [](const auto& file) { return Disk().is_file(file); })) {
        log::warning("only what is at hand is checked: {}", error.what());
        status.rows = shipped_rows(out, build_log, cache, environment);
        check_index(out, build_log, status.rows);
      } else {
        status.rows = unchecked_rows(build_log, error.what());
      }
    }
  }
  const std::string& directory = cache.writable.empty() ? cache.wanted : cache.writable;
  const cache::Counts counts = cache::read_counts(directory);
  status.cache = {directory, cache::measure(directory), counts.hits, counts.misses};
  status.downloads = fetch::list_downloads(cache);
  Overview overview =
      query.wants_overview ? report::overview_of(status, query.out, times) : Overview{};
  return {std::move(status), std::move(overview)};
}

}  // namespace kjit::driver
