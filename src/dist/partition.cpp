#include "dist/partition.hpp"

#include <cmath>
#include <functional>
#include <numeric>
#include <set>

namespace kjit::dist {
namespace {

using Milliseconds = std::int64_t;
using Indices = std::vector<std::size_t>;

/// Work that is shorter than this is not worth dividing.
constexpr Milliseconds kShortestPiece = 60'000;

/// Artifacts and the time that they take together.
struct Group {
  Indices members;
  Milliseconds own = 0;
  Milliseconds shared = 0;
  /// The times that `shared` is the sum of, by the jobs' identity.
  std::map<Digest, Milliseconds> common;

  [[nodiscard]] Milliseconds time() const { return own + shared; }

  [[nodiscard]] Milliseconds time_with(const Group& other) const {
    Milliseconds sum = time() + other.own;
    for (const auto& [identity, length] : other.common) {
      const auto paid = common.find(identity);
      sum += paid == common.end() ? length : std::max<Milliseconds>(length - paid->second, 0);
    }
    return sum;
  }

  void share(const Digest& identity, Milliseconds length) {
    Milliseconds& paid = common[identity];
    shared += std::max<Milliseconds>(length - paid, 0);
    paid = std::max(paid, length);
  }

  void add(const Group& other) {
    append(members, other.members);
    own += other.own;
    for (const auto& [identity, length] : other.common) {
      share(identity, length);
    }
  }
};
using Groups = std::vector<Group>;

Milliseconds length_of(const Job& job) { return std::llround(job.usage.seconds * 1000); }

Groups group_for_each(const std::vector<Jobs>& artifacts) {
  // A job that several artifacts share has its time recorded for only one of them.
  std::map<Digest, std::pair<std::size_t, Milliseconds>> uses;
  for (const auto& jobs : artifacts) {
    for (const auto& job : jobs) {
      auto& [count, longest] = uses[job.identity];
      ++count;
      longest = std::max(longest, length_of(job));
    }
  }
  Groups groups;
  for (const auto& jobs : artifacts) {
    Group group{{groups.size()}, 1};
    for (const auto& job : jobs) {
      const auto [count, longest] = uses[job.identity];
      if (job.shares == Job::Shares::nothing || count == 1) {
        group.own += length_of(job);
      } else if (job.shares == Job::Shares::parse) {
        group.own += length_of(job) / 10;
        group.share(job.identity, length_of(job) - length_of(job) / 10);
      } else {
        group.share(job.identity, longest);
      }
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

/// For each artifact, the first one that a chain of common jobs leads to. With `by_source`, jobs
/// that share a parse or compile the same text link artifacts too.
Indices leaders(const std::vector<Jobs>& artifacts, bool by_source) {
  Indices leader(artifacts.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto root = [&](std::size_t at) {
    while (leader[at] != at) {
      at = leader[at] = leader[leader[at]];
    }
    return at;
  };
  std::map<Digest, std::size_t> first;
  const auto tie = [&](std::size_t artifact, const Digest& by) {
    const std::size_t a = root(artifact);
    const std::size_t b = root(first.try_emplace(by, artifact).first->second);
    leader[std::max(a, b)] = std::min(a, b);
  };
  for (std::size_t i = 0; i < artifacts.size(); ++i) {
    for (const auto& job : artifacts[i]) {
      if (job.shares == Job::Shares::everything ||
          (by_source && job.shares == Job::Shares::parse)) {
        tie(i, job.identity);
      }
      if (by_source && job.source_digest != Digest{}) {
        tie(i, job.source_digest);
      }
    }
  }
  for (std::size_t i = 0; i < leader.size(); ++i) {
    leader[i] = root(i);
  }
  return leader;
}

/// Cuts a set of artifacts with common jobs into pieces, each long enough to be worth repeating
/// those jobs.
Groups cut_component(const Group& component, const Groups& singles) {
  constexpr Milliseconds kOwnPerRepeated = 10;
  Groups pieces;
  Group piece;
  for (const auto member : component.members) {
    piece.add(singles[member]);
    if (piece.own >= std::max(kShortestPiece, kOwnPerRepeated * piece.shared)) {
      pieces.push_back(std::exchange(piece, {}));
    }
  }
  (pieces.empty() ? pieces.emplace_back() : pieces.back()).add(piece);
  return pieces;
}

/// Sorts the artifacts into groups, which are never cut, and the groups into families, which had
/// better not be. Each family has its longest group first.
std::vector<Groups> families_of(const std::vector<Jobs>& artifacts, const Groups& singles,
                                Milliseconds largest_part) {
  const Indices component_of = leaders(artifacts, false);
  const Indices family_of = leaders(artifacts, true);
  Groups components(singles.size());
  for (std::size_t i = 0; i < singles.size(); ++i) {
    components[component_of[i]].add(singles[i]);
  }
  std::vector<Groups> families(singles.size());
  for (std::size_t i = 0; i < components.size(); ++i) {
    if (components[i].time() > largest_part) {
      append(families[family_of[i]], cut_component(components[i], singles));
    } else if (!components[i].members.empty()) {
      families[family_of[i]].push_back(std::move(components[i]));
    }
  }
  std::erase_if(families, [](const Groups& family) { return family.empty(); });
  for (auto& family : families) {
    std::ranges::stable_sort(family, std::greater<>(), &Group::time);
  }
  return families;
}

Group sum_of(const Groups& groups) {
  Group sum;
  for (const auto& group : groups) {
    sum.add(group);
  }
  return sum;
}

/// The ways to pack families, from the one that cuts least to the one that balances best.
enum class Strategy : std::uint8_t { whole_families, longest_family_first, longest_group_first };

/// Gives the part with the most free capacity as much of the next family as fits, until all is
/// placed.
Groups pack(const std::vector<Groups>& families, const std::vector<Milliseconds>& capacities,
            Strategy strategy) {
  // Negated times put the largest first, and the lower index first among equals.
  std::set<std::pair<Milliseconds, std::size_t>> waiting;
  std::set<std::pair<Milliseconds, std::size_t>> emptiest;
  const bool by_group = strategy == Strategy::longest_group_first;
  for (std::size_t i = 0; i < families.size(); ++i) {
    waiting.emplace(by_group ? -families[i][0].time() : -sum_of(families[i]).time(), i);
  }
  for (std::size_t i = 0; i < capacities.size(); ++i) {
    emptiest.emplace(-capacities[i], i);
  }
  Groups parts(capacities.size());
  Indices placed(families.size());
  while (!waiting.empty()) {
    auto [rank, index] = waiting.extract(waiting.begin()).value();
    const std::size_t chosen = emptiest.extract(emptiest.begin()).value().second;
    const Groups& family = families[index];
    std::size_t& next = placed[index];
    Group& part = parts[chosen];
    do {
      rank += family[next].own;
      part.add(family[next++]);
    } while (next < family.size() && (strategy == Strategy::whole_families ||
                                      part.time_with(family[next]) <= capacities[chosen]));
    emptiest.emplace(part.time() - capacities[chosen], chosen);
    if (next < family.size()) {
      waiting.emplace(by_group ? -family[next].time() : rank, index);
    }
  }
  return parts;
}

std::vector<Milliseconds> capacities_for(Milliseconds total, const std::vector<unsigned>& shares) {
  const Milliseconds all = std::accumulate(shares.begin(), shares.end(), Milliseconds{0});
  std::vector<Milliseconds> capacities;
  for (const auto share : shares) {
    capacities.push_back(total * share / all + 1);
  }
  return capacities;
}

/// Packs again with larger capacities, since cutting a family repeats some work that the uncut
/// total does not count.
Groups pack_with_repeats(const std::vector<Groups>& families, const std::vector<unsigned>& shares,
                         Milliseconds total, Strategy strategy) {
  constexpr int kMostRounds = 4;
  Groups parts;
  for (int round = 0; round < kMostRounds; ++round) {
    parts = pack(families, capacities_for(total, shares), strategy);
    const Milliseconds sum = std::transform_reduce(parts.begin(), parts.end(), Milliseconds{0},
                                                   std::plus(), std::mem_fn(&Group::time));
    if (sum <= std::exchange(total, sum)) {
      break;
    }
  }
  return parts;
}

/// Packs the artifacts into one group for each share. With `mixes`, the longest groups are dealt
/// out first, so that all parts get some of them.
Groups divide(const std::vector<Jobs>& artifacts, const std::vector<unsigned>& shares, bool mixes) {
  constexpr Milliseconds kPercentForWholeFamilies = 110;
  constexpr Milliseconds kPercentForFewCuts = 103;
  const Groups singles = group_for_each(artifacts);
  const Milliseconds total = sum_of(singles).time();
  const auto capacities = capacities_for(total, shares);
  const Milliseconds largest = std::ranges::max(capacities);
  const auto families = families_of(artifacts, singles, largest);
  const auto finish = [&](const Groups& parts) {
    Milliseconds excess = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      excess = std::max(excess, parts[i].time() - capacities[i]);
    }
    return largest + excess;
  };

  if (mixes) {
    return pack_with_repeats(families, shares, total, Strategy::longest_group_first);
  }
  Groups chosen = pack(families, capacities, Strategy::whole_families);
  Groups few_cuts = pack_with_repeats(families, shares, total, Strategy::longest_family_first);
  Groups finest = pack_with_repeats(families, shares, total, Strategy::longest_group_first);
  const Milliseconds best = std::min(finish(few_cuts), finish(finest));
  if (finish(chosen) * 100 > best * kPercentForWholeFamilies) {
    chosen = std::move(finish(few_cuts) * 100 > best * kPercentForFewCuts ? finest : few_cuts);
  }
  return chosen;
}

/// Moves the separable jobs of long artifacts to the end of the list, each as if it were an
/// artifact, and returns whose they are.
Indices separate_units(std::vector<Jobs>& artifacts, const std::vector<unsigned>& shares) {
  const Groups singles = group_for_each(artifacts);
  const Milliseconds longest = std::max(
      kShortestPiece, std::ranges::max(capacities_for(sum_of(singles).time(), shares)) / 2);
  Indices owners;
  for (std::size_t i = 0; i < singles.size(); ++i) {
    if (singles[i].own <= longest) {
      continue;
    }
    for (auto& job : std::exchange(artifacts[i], {})) {
      // The estimates of one artifact's units err together, so no part should consist of them
      // alone.
      job.source_digest = {};
      if (job.is_separable) {
        owners.push_back(i);
        artifacts.push_back({std::move(job)});
      } else {
        artifacts[i].push_back(std::move(job));
      }
    }
  }
  return owners;
}

}  // namespace

std::vector<Part> partition(const std::vector<Jobs>& artifacts, const std::vector<unsigned>& shares,
                            bool spreads) {
  std::vector<Jobs> items = artifacts;
  const Indices owners = spreads ? separate_units(items, shares) : Indices{};
  std::vector<Part> parts;
  Indices part_of(items.size());
  for (const auto& group : divide(items, shares, !owners.empty())) {
    for (const auto member : group.members) {
      part_of[member] = parts.size();
    }
    parts.push_back({{}, static_cast<double>(group.time()) / 1000});
  }
  for (std::size_t i = 0; i < artifacts.size(); ++i) {
    parts[part_of[i]].assignments[i] = {};
  }
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const std::size_t item = artifacts.size() + i;
    if (part_of[item] != part_of[owners[i]]) {
      Assignment& away = parts[part_of[item]].assignments[owners[i]];
      away.is_home = false;
      away.units.push_back(items[item][0].name);
      parts[part_of[owners[i]]].assignments[owners[i]].units.push_back(items[item][0].name);
    }
  }
  for (auto& part : parts) {
    for (auto& assignment : part.assignments) {
      std::ranges::sort(assignment.second.units);
    }
  }
  return parts;
}

}  // namespace kjit::dist
