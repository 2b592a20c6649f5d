#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/resources.hpp"

namespace kjit::inspect {

/// How much worse a metric, such as the register count, may become.
struct Tolerance {
  std::uint64_t amount = 0;
  bool is_percentage = false;
};
/// Tolerances by metric. A metric that is not listed never counts as a regression.
using Tolerances = std::map<std::string, Tolerance>;

/// Parses lists such as "registers=4,code_bytes=10%,removed". Without any, the metrics that decide
/// speed are checked with no tolerance. Throws Fault::usage.
Tolerances parse_tolerances(const Strings& lists);

struct CostChange {
  std::string artifact;
  std::string arch;
  std::string kernel;
  /// The metric's name, or "added" or "removed" for the kernel as a whole.
  std::string metric;
  std::uint64_t before = 0;
  std::uint64_t after = 0;
  bool is_regression = false;
};

struct CostDiff {
  /// The number of kernels that both sides have.
  std::size_t compared = 0;
  std::vector<CostChange> changes;

  [[nodiscard]] std::size_t regressions() const;
};

CostDiff diff_costs(const KernelCosts& before, const KernelCosts& after,
                    const Tolerances& tolerances);
std::string format_diff_table(const CostDiff& diff);
std::string format_diff_json(const CostDiff& diff);

}  // namespace kjit::inspect
