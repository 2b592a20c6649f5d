#pragma once

#include <optional>
#include <string>
#include <vector>

#include "build/output_state.hpp"
#include "exec/protocol.hpp"

namespace kjit::report {

struct CacheSummary {
  std::string path;
  cache::Size size;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
};

struct Status {
  std::vector<build::Row> rows;
  /// `work` is set by a build, and `cache` and `downloads` by `kjit status`.
  std::optional<exec::Work> work;
  std::optional<CacheSummary> cache;
  std::vector<fetch::DownloadState> downloads;

  [[nodiscard]] std::size_t count(build::State state) const;
  [[nodiscard]] std::size_t compiled() const;
  /// Every row is ready or skipped.
  [[nodiscard]] bool is_complete() const {
    return count(build::State::ready) + count(build::State::skipped) == rows.size();
  }
};

/// The artifact's architectures, such as "sm_80,sm_90a".
std::string arch_list(const Artifact& artifact);
/// The text of status.json.
std::string format_json(const Status& status);
std::string format_table(const Status& status);
/// A one-line summary, such as "12 ready (3 compiled), 1 failed".
std::string format_summary(const Status& status);
/// One sentence for each spec and reason that had variants skipped.
Strings skip_notes(const Status& status);

}  // namespace kjit::report
