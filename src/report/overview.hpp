#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/status.hpp"
#include "report/trace.hpp"

namespace kjit::report {

/// A status with all else that the page and the Markdown summary show.
struct Overview {
  struct Item {
    /// The row's origin is as the last build reported it, or empty.
    build::Row row;
    /// The time that the artifact's jobs took when they last ran. Shared work is divided among the
    /// artifacts that share it.
    std::optional<double> seconds;
    /// The index of the artifact's log in `logs`.
    std::optional<std::size_t> log;
  };
  /// Totals over the artifacts of one spec, or of one list of architectures.
  struct Group {
    std::string name;
    std::size_t artifacts = 0;
    std::size_t ready = 0;
    std::size_t failed = 0;
    std::optional<double> seconds;
    std::uint64_t bytes = 0;
    std::uint64_t registers = 0;
    std::size_t spilling_kernels = 0;
  };

  std::string out;
  /// Such as "12 ready, 1 failed".
  std::string summary;
  std::vector<Item> items;
  /// Totals, the slowest first. A library for several architectures counts once, under their list.
  std::vector<Group> specs;
  std::vector<Group> archs;
  Group total;
  /// The distinct failure logs, shortened where they are long.
  Strings logs;
  /// The artifacts that the last build did not have to compile, and their time.
  std::size_t reused = 0;
  std::optional<double> saved_seconds;
  std::optional<CacheSummary> cache;
  /// The timeline of the last build that ran jobs, and its end in seconds since 1970.
  std::vector<exec::Span> spans;
  std::int64_t built_at = 0;
};

Overview overview_of(const Status& status, const std::string& out,
                     const std::map<std::string, double>& times);
/// Compile times by artifact path. An artifact is absent if the cache has no times for its jobs.
std::map<std::string, double> recorded_seconds(plan::Planner& planner,
                                               const std::vector<Variant>& variants,
                                               const Status& status);

/// The report as one self-contained HTML page.
std::string format_html(const Overview& overview);
/// A summary that is short enough for a CI job's page, however many artifacts there are.
std::string format_markdown(const Overview& overview);

}  // namespace kjit::report
