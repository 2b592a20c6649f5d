#include "plan/schedule.hpp"

#include <cmath>

#include "base/quantity.hpp"

namespace kjit {
namespace {

/// Bounds a compiler's memory, and what a bad variant makes it repeat.
constexpr std::size_t kLargestBatch = 128;

std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

/// A batch's time in terms of one variant's, most of which is the shared parse.
double weight(std::size_t goals) { return 0.9 + 0.1 * static_cast<double>(goals); }

}  // namespace

std::vector<Action> make_batches(std::vector<Action> actions, std::size_t cores,
                                 const BatchLimits& limits) {
  std::vector<Action> result;
  std::map<std::pair<Digest, std::size_t>, std::vector<Action*>> groups;
  std::optional<std::size_t> renders;
  double work = 0;
  for (auto& action : actions) {
    const auto limit = limits.find(action.goals[0].id);
    if (action.batch) {
      groups[{*action.batch, limit == limits.end() ? kLargestBatch : limit->second}].push_back(
          &action);
    } else if (action.kind == Action::Kind::render && renders) {
      append(result[*renders].goals, action.goals);
    } else {
      if (action.kind == Action::Kind::render) {
        renders = result.size();
      }
      work += action.kind == Action::Kind::compile ? 1 : 0;
      result.push_back(std::move(action));
    }
  }
  for (const auto& group : groups) {
    work += weight(group.second.size());
  }
  for (const auto& [kind, members] : groups) {
    // Each group gets its share of the cores, and parses its headers once on each.
    const auto share = static_cast<std::size_t>(
        std::lround(static_cast<double>(cores) * weight(members.size()) / work));
    const std::size_t lanes = std::max<std::size_t>(share, 1);
    const std::size_t count = ceil_div(ceil_div(members.size(), kind.second), lanes) * lanes;
    const std::size_t batches = ceil_div(members.size(), ceil_div(members.size(), count));
    const std::size_t first = result.size();
    // Dealt in turn, since neighbours in a matrix tend to cost alike.
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (i < batches) {
        result.push_back(std::move(*members[i]));
      } else {
        result[first + i % batches].goals.push_back(std::move(members[i]->goals[0]));
      }
    }
  }
  return result;
}

Usage guess_compile(std::size_t sources, std::size_t passes) {
  return passes == 0 ? Usage{0.5 * static_cast<double>(sources), 256 * kMiB}
                     : Usage{static_cast<double>((1 + 2 * passes) * sources), kGiB};
}

Usage guess_other() { return {0.2, 128 * kMiB}; }

Usage estimate(const Action& action, const History& history) {
  Usage usage = guess_other();
  if (const auto recalled = history.recall(action.history)) {
    usage = *recalled;
  } else if (action.kind == Action::Kind::compile) {
    usage = guess_compile(action.unit.sources.size(), action.unit.archs.size());
  }
  usage.seconds *= weight(action.goals.size());
  return usage;
}

Usage per_goal(const Action& action, const Usage& usage) {
  return {usage.seconds / weight(action.goals.size()), usage.peak_bytes};
}

void order_by_length(std::vector<Action>& actions, const History& history) {
  std::ranges::stable_sort(actions, std::greater<>(),
                           [&](const Action& action) { return estimate(action, history).seconds; });
}

}  // namespace kjit
