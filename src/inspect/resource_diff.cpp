#include "inspect/resource_diff.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "aot/index.hpp"
#include "binary/compare.hpp"
#include "util/error.hpp"
#include "util/quantity.hpp"

namespace kjit::inspect {
namespace {

std::vector<std::pair<std::string, std::uint64_t>> metrics_of(const KernelCost& cost) {
  const binary::ResourceUsage& usage = cost.usage;
  return {
      {"registers", usage.kernel.registers},
      {"agprs", usage.agprs},
      {"sgprs", usage.sgprs},
      {"spill_bytes", usage.kernel.spill_bytes},
      {"stack_bytes", usage.stack_bytes},
      {"shared_bytes", usage.kernel.shared_bytes},
      {"code_bytes", usage.code_bytes},
      {"occupancy", cost.occupancy ? cost.occupancy->warps * 100 / cost.occupancy->most_warps : 0}};
}

bool is_regression(const CostChange& change, const Tolerances& tolerances) {
  const auto found = tolerances.find(change.metric);
  const bool has_grown = change.after > change.before;
  if (found == tolerances.end() || has_grown == (change.metric == "occupancy")) {
    return false;
  }
  const auto gap = has_grown ? change.after - change.before : change.before - change.after;
  const auto [amount, is_percentage] = found->second;
  return is_percentage ? gap * 100 > amount * change.before : gap > amount;
}

/// Kernels by artifact and architecture, then by name. Static kernels of several units can share a
/// name.
using CostGroups =
    std::map<std::pair<std::string, std::string>, std::multimap<std::string, const KernelCost*>>;

CostGroups grouped(const KernelCosts& costs) {
  CostGroups groups;
  for (const auto& cost : costs) {
    const binary::Kernel& kernel = cost.usage.kernel;
    groups[{cost.artifact, kernel.arch}].emplace(binary::common_name(kernel.symbol), &cost);
  }
  return groups;
}

CostChange change_of(const KernelCost& cost, std::string metric) {
  return {cost.artifact, cost.usage.kernel.arch, cost.usage.kernel.name, std::move(metric)};
}

void compare(const KernelCost& before, const KernelCost& after, const Tolerances& tolerances,
             CostDiff& diff) {
  ++diff.compared;
  const auto old_metrics = metrics_of(before);
  const auto new_metrics = metrics_of(after);
  for (std::size_t i = 0; i < new_metrics.size(); ++i) {
    if (old_metrics[i] != new_metrics[i]) {
      CostChange& change = diff.changes.emplace_back(change_of(after, new_metrics[i].first));
      change.before = old_metrics[i].second;
      change.after = new_metrics[i].second;
      change.is_regression = is_regression(change, tolerances);
    }
  }
}

bool is_metric(const CostChange& change) { return !is_one_of(change.metric, {"added", "removed"}); }

}  // namespace

Tolerances parse_tolerances(const Strings& lists) {
  Strings known;
  for (const auto& metric : metrics_of({})) {
    known.push_back(metric.first);
  }
  known.emplace_back("removed");
  const std::string all =
      lists.empty() ? "registers,spill_bytes,stack_bytes,shared_bytes,occupancy" : join(lists, ",");
  Tolerances tolerances;
  for (const auto item : split(all, ", ")) {
    const std::string name(item.substr(0, item.find('=')));
    if (!has(known, name)) {
      throw Error(Fault::usage, fmt::format("--fail-on: there is no figure '{}'", name),
                  "choose from " + join(known, ", "));
    }
    Tolerance& tolerance = tolerances[name];
    if (name.size() < item.size()) {
      tolerance.is_percentage = item.ends_with('%');
      const auto amount = item.substr(name.size() + 1);
      tolerance.amount = parse_count(
          amount.substr(0, amount.size() - (tolerance.is_percentage ? 1 : 0)), "--fail-on " + name);
    }
  }
  if (tolerances.empty()) {
    throw Error(Fault::usage, "--fail-on names no figure", "choose from " + join(known, ", "));
  }
  return tolerances;
}

std::size_t CostDiff::regressions() const {
  return static_cast<std::size_t>(std::ranges::count(changes, true, &CostChange::is_regression));
}

CostDiff diff_costs(const KernelCosts& before, const KernelCosts& after,
                    const Tolerances& tolerances) {
  CostDiff diff;
  CostGroups old_groups = grouped(before);
  for (const auto& [place, kernels] : grouped(after)) {
    auto& old_kernels = old_groups[place];
    std::vector<const KernelCost*> added;
    for (const auto& [name, cost] : kernels) {
      if (const auto old = old_kernels.lower_bound(name);
          old != old_kernels.end() && old->first == name) {
        compare(*old->second, *cost, tolerances, diff);
        old_kernels.erase(old);
      } else {
        added.push_back(cost);
      }
    }
    // A new template argument or parameter changes the symbol, and must not hide a regression.
    if (added.size() == 1 && old_kernels.size() == 1) {
      compare(*old_kernels.begin()->second, *added[0], tolerances, diff);
      old_kernels.clear();
      added.clear();
    }
    for (const auto* cost : added) {
      diff.changes.push_back(change_of(*cost, "added"));
    }
  }
  for (const auto& group : old_groups) {
    for (const auto& kernel : group.second) {
      diff.changes.push_back(change_of(*kernel.second, "removed"));
      diff.changes.back().is_regression = tolerances.contains("removed");
    }
  }
  return diff;
}

std::string format_diff_table(const CostDiff& diff) {
  std::vector<Strings> rows{{"NAME", "ARCH", "FIGURE", "OLD", "NEW", "", "KERNEL"}};
  for (const auto& change : diff.changes) {
    const auto shown = [&](std::uint64_t value) {
      return is_metric(change) ? fmt::format("{}{}", value, change.metric == "occupancy" ? "%" : "")
                               : "-";
    };
    rows.push_back({change.artifact, change.arch, change.metric, shown(change.before),
                    shown(change.after), change.is_regression ? "regression" : "", change.kernel});
  }
  return fmt::format("{}{} compared: {}, {}\n",
                     diff.changes.empty() ? "" : format_columns(rows, "<<<>><<") + "\n",
                     plural(diff.compared, "kernel"), plural(diff.changes.size(), "change"),
                     plural(diff.regressions(), "regression"));
}

std::string format_diff_json(const CostDiff& diff) {
  Strings rows;
  for (const auto& change : diff.changes) {
    nlohmann::ordered_json row{{"artifact", change.artifact},
                               {"arch", change.arch},
                               {"kernel", change.kernel},
                               {"figure", change.metric}};
    if (is_metric(change)) {
      row["old"] = change.before;
      row["new"] = change.after;
    }
    row["regression"] = change.is_regression;
    rows.push_back(aot::dump_json(row));
  }
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"summary\": "
      "{{\"compared\":{},\"changes\":{},\"regressions\":{}}},\n"
      "  \"changes\": {}\n}}\n",
      diff.compared, diff.changes.size(), diff.regressions(), format_json_lines(rows));
}

}  // namespace kjit::inspect
