#include "exec/batches.hpp"

#include <cmath>
#include <map>
#include <utility>

#include "util/quantity.hpp"

namespace kjit::exec {
namespace {

/// Bounds a compiler's memory, and what a bad variant makes it repeat.
constexpr std::size_t kLargestBatch = 128;

std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

/// A batch's time in terms of one variant's, most of which is the shared parse.
double weight(std::size_t goals) { return 0.9 + 0.1 * static_cast<double>(goals); }

}  // namespace

std::vector<std::vector<Goal>> deal(std::vector<Goal> goals, std::size_t limit) {
  std::vector<std::vector<Goal>> batches(ceil_div(goals.size(), limit));
  for (std::size_t i = 0; i < goals.size(); ++i) {
    batches[i % batches.size()].push_back(std::move(goals[i]));
  }
  return batches;
}

std::vector<Step> make_batches(std::vector<Step> steps, std::size_t cores) {
  std::vector<Step> result;
  std::map<Digest, Step> groups;
  std::optional<std::size_t> renders;
  double work = 0;
  for (auto& step : steps) {
    if (const auto batch = step.batch; batch && groups.contains(*batch)) {
      groups[*batch].goals.push_back(std::move(step.goals[0]));
    } else if (batch) {
      groups[*batch] = std::move(step);
    } else if (step.kind == Step::Kind::render && renders) {
      result[*renders].goals.push_back(std::move(step.goals[0]));
    } else {
      if (step.kind == Step::Kind::render) {
        renders = result.size();
      }
      work += step.kind == Step::Kind::compile ? 1 : 0;
      result.push_back(std::move(step));
    }
  }
  for (const auto& [batch, step] : groups) {
    work += weight(step.goals.size());
  }
  for (auto& [batch, step] : groups) {
    // Each group gets its share of the cores, and parses its headers once on each.
    const std::size_t size = step.goals.size();
    const auto lanes = static_cast<std::size_t>(
        std::max(std::lround(static_cast<double>(cores) * weight(size) / work), 1L));
    const std::size_t count = ceil_div(ceil_div(size, kLargestBatch), lanes) * lanes;
    for (auto& goals : deal(std::exchange(step.goals, {}), ceil_div(size, count))) {
      result.emplace_back(step).goals = std::move(goals);
    }
  }
  return result;
}

Usage guess_compile(std::size_t sources, std::size_t passes) {
  return passes == 0 ? Usage{0.5 * static_cast<double>(sources), 256 * kMiB}
                     : Usage{static_cast<double>((1 + 2 * passes) * sources), kGiB};
}

Usage guess_other() { return {0.2, 128 * kMiB}; }

Usage estimate(const Step& step, const cache::History& history) {
  Usage usage = guess_other();
  if (const auto recalled = history.find(step.history)) {
    usage = *recalled;
  } else if (step.kind == Step::Kind::compile) {
    usage = guess_compile(step.unit.sources.size(), step.unit.archs.size());
  }
  usage.seconds *= weight(step.goals.size());
  return usage;
}

Usage per_goal(const Step& step, const Usage& usage) {
  return {usage.seconds / weight(step.goals.size()), usage.peak_bytes};
}

}  // namespace kjit::exec
