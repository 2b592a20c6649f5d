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
    /// Its origin is as the last build reported it, or empty.
    build::Row row;
    /// What its jobs took when they last ran. Work that artifacts share is divided among them.
    std::optional<double> seconds;
    /// Its place in `logs`.
    std::optional<std::size_t> log;
  };
  /// Of the artifacts that have a name in common.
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
  /// The longest first. A library for several architectures counts once, under their list.
  std::vector<Group> specs;
  std::vector<Group> archs;
  Group total;
  /// Distinct texts, shortened where they are long.
  Strings logs;
  /// The artifacts that the last build did not have to compile, and their time.
  std::size_t reused = 0;
  std::optional<double> saved_seconds;
  std::optional<CacheSummary> cache;
  /// Of the last build that ran jobs, and when it ended in seconds since 1970.
  std::vector<exec::Span> spans;
  std::int64_t built_at = 0;
};

Overview overview_of(const Status& status, const std::string& out,
                     const std::map<std::string, double>& times);
/// By the artifact's path. None where the cache has no history of its jobs.
std::map<std::string, double> recorded_seconds(plan::Planner& planner,
                                               const std::vector<Variant>& variants,
                                               const Status& status);

/// One self-contained page.
std::string format_html(const Overview& overview);
/// Short enough for a CI job's page, however many artifacts there are.
std::string format_markdown(const Overview& overview);

}  // namespace kjit::report
