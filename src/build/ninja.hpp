#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/disk.hpp"
#include "base/process.hpp"

namespace kjit {

/// The ninja files of one build: OUT/ninja/build.ninja, and a subninja for each module in a
/// directory that only this build uses, since two ninjas must not share a log. They hold only the
/// ids of actions. kjit has already decided what is out of date, so every edge runs.
class Ninja {
 public:
  struct Edge {
    std::string id;
    /// The first one's file holds the edge, and the others refer to it.
    Strings modules;
  };

  /// Finds the program beside kjit or on PATH, and clears away the files of earlier builds.
  Ninja(const std::string& out, const Environment& environment);

  /// Writes the edges, to be started in this order, and gives the command that runs them.
  Command prepare(const std::vector<Edge>& edges, unsigned jobs, bool keep_going,
                  const std::string& channel);
  /// How far the clock of the output directory's file server is behind this host's.
  [[nodiscard]] std::int64_t clock_lag_ns() const { return clock_lag_ns_; }

  /// The top-level file of a build without work.
  static std::string idle_text();

 private:
  std::string program_;
  std::string directory_;
  std::string run_;
  Variables variables_;
  std::map<std::string, std::string> modules_;
  std::int64_t clock_lag_ns_ = 0;
};

}  // namespace kjit
