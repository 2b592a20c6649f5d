#pragma once

#include <map>
#include <string>
#include <vector>

#include "exec/workers.hpp"

namespace kjit::build {

/// The ninja files of one build: OUT/ninja/build.ninja, and a subninja for each module in a
/// directory that only this build uses, since two ninjas must not share a log. They hold only the
/// names of edges. kjit has already decided what is out of date, so every edge runs.
class Ninja {
 public:
  /// Finds the program beside kjit or on PATH, and clears away the files of earlier builds.
  Ninja(const std::string& out, const Environment& environment);

  /// Writes the files, and gives the command that runs them. `modules` has the edges of each; an
  /// edge that several share stands in the file of the first.
  Command write(const std::vector<exec::ProcessPool::Edge>& edges,
                const std::map<std::string, Strings>& modules, unsigned jobs);
  /// How far the clock of the output directory's file server is behind this host's.
  [[nodiscard]] std::int64_t clock_lag_ns() const { return clock_lag_ns_; }

  /// The top-level file of a build without work.
  static std::string idle_text();

 private:
  std::string program_;
  std::string directory_;
  std::string run_;
  std::int64_t clock_lag_ns_ = 0;
};

}  // namespace kjit::build
