#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.hpp"
#include "build/admission.hpp"
#include "build/ninja.hpp"
#include "build/order.hpp"

namespace kjit {

/// What a step did, for a timeline. Times are seconds from the start of the build.
struct Span {
  std::string label;
  double start = 0;
  double seconds = 0;
  /// Spans of one lane do not overlap.
  std::size_t lane = 0;
  std::uint64_t peak_bytes = 0;
};

/// One run of ninja. Ninja cannot take new edges while it runs, so a build is a series of these;
/// but a step that has finished can be given what its result has made possible, such as a link.
struct Round {
  struct Verdict {
    /// For the progress line.
    std::string remark;
    bool failed = false;
    std::optional<Action> next;
  };

  /// In the order in which they are to start.
  std::vector<Action> actions;
  std::vector<Ninja::Edge> edges;
  unsigned jobs = 1;
  unsigned cores = 1;
  std::uint64_t memory = 0;
  bool keep_going = false;

  std::function<Usage(const Action&)> estimate;
  std::function<Order(const Action&)> order;
  std::function<Verdict(const Action&, const Report&)> judge;
};

/// Returns when ninja ends. On an interrupt or an error, stops every child first and then throws.
void run_round(Round& round, Ninja& ninja, Progress& progress, const Stopwatch& clock,
               std::vector<Span>& spans);

/// The same without ninja: one step after another, in this process.
void run_round_here(Round& round, Progress& progress, const Stopwatch& clock,
                    std::vector<Span>& spans);

}  // namespace kjit
