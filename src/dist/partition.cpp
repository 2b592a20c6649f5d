#include "dist/partition.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "util/text.hpp"

namespace kjit::dist {
namespace {

using Milliseconds = std::int64_t;
using Indices = std::vector<std::size_t>;

/// What is shorter than this is not worth taking apart.
constexpr Milliseconds kShortestPiece = 60'000;

/// Artifacts and the time that they take together.
struct Pile {
  Indices members;
  Milliseconds own = 0;
  Milliseconds shared = 0;
  /// What `shared` is the sum of, by the jobs' identity.
  std::map<Digest, Milliseconds> common;

  [[nodiscard]] Milliseconds time() const { return own + shared; }

  [[nodiscard]] Milliseconds time_with(const Pile& other) const {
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

  void add(const Pile& other) {
    append(members, other.members);
    own += other.own;
    for (const auto& [identity, length] : other.common) {
      share(identity, length);
    }
  }
};
using Piles = std::vector<Pile>;

Milliseconds length_of(const Job& job) { return std::llround(job.usage.seconds * 1000); }

Piles pile_for_each(const std::vector<Jobs>& artifacts) {
  // A job that several artifacts share has its time recorded for only one of them.
  std::map<Digest, std::pair<std::size_t, Milliseconds>> uses;
  for (const auto& jobs : artifacts) {
    for (const auto& job : jobs) {
      auto& [count, longest] = uses[job.identity];
      ++count;
      longest = std::max(longest, length_of(job));
    }
  }
  Piles piles;
  for (const auto& jobs : artifacts) {
    Pile pile{{piles.size()}, 1};
    for (const auto& job : jobs) {
      const auto [count, longest] = uses[job.identity];
      if (job.shares == Job::Shares::nothing || count == 1) {
        pile.own += length_of(job);
      } else if (job.shares == Job::Shares::parse) {
        pile.own += length_of(job) / 10;
        pile.share(job.identity, length_of(job) - length_of(job) / 10);
      } else {
        pile.share(job.identity, longest);
      }
    }
    piles.push_back(std::move(pile));
  }
  return piles;
}

/// For each artifact, the first one that a chain of common jobs, or also of kin, leads to.
Indices leaders(const std::vector<Jobs>& artifacts, bool by_kin) {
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
      if (job.shares == Job::Shares::everything || (by_kin && job.shares == Job::Shares::parse)) {
        tie(i, job.identity);
      }
      if (by_kin && job.kin != Digest{}) {
        tie(i, job.kin);
      }
    }
  }
  for (std::size_t i = 0; i < leader.size(); ++i) {
    leader[i] = root(i);
  }
  return leader;
}

/// Pieces of artifacts with common jobs, each long enough to be worth repeating those jobs.
Piles cut_knot(const Pile& knot, const Piles& singles) {
  constexpr Milliseconds kOwnPerRepeated = 10;
  Piles pieces;
  Pile piece;
  for (const auto member : knot.members) {
    piece.add(singles[member]);
    if (piece.own >= std::max(kShortestPiece, kOwnPerRepeated * piece.shared)) {
      pieces.push_back(std::exchange(piece, {}));
    }
  }
  (pieces.empty() ? pieces.emplace_back() : pieces.back()).add(piece);
  return pieces;
}

/// Piles that are never cut, in families that had better not be. Each has its longest first.
std::vector<Piles> families_of(const std::vector<Jobs>& artifacts, const Piles& singles,
                               Milliseconds largest_part) {
  const Indices knot_of = leaders(artifacts, false);
  const Indices family_of = leaders(artifacts, true);
  Piles knots(singles.size());
  for (std::size_t i = 0; i < singles.size(); ++i) {
    knots[knot_of[i]].add(singles[i]);
  }
  std::vector<Piles> families(singles.size());
  for (std::size_t i = 0; i < knots.size(); ++i) {
    if (knots[i].time() > largest_part) {
      append(families[family_of[i]], cut_knot(knots[i], singles));
    } else if (!knots[i].members.empty()) {
      families[family_of[i]].push_back(std::move(knots[i]));
    }
  }
  std::erase_if(families, [](const Piles& family) { return family.empty(); });
  for (auto& family : families) {
    std::ranges::stable_sort(family, std::greater<>(), &Pile::time);
  }
  return families;
}

Pile sum_of(const Piles& piles) {
  Pile sum;
  for (const auto& pile : piles) {
    sum.add(pile);
  }
  return sum;
}

/// From the one that cuts least to the one that balances best.
enum class Way : std::uint8_t { whole_families, longest_family_first, longest_pile_first };

/// Gives the part with the most room as much of the next family as fits, again and again.
Piles pack(const std::vector<Piles>& families, const std::vector<Milliseconds>& rooms, Way way) {
  // Negated times put the largest first, and the lower index first among equals.
  std::set<std::pair<Milliseconds, std::size_t>> waiting;
  std::set<std::pair<Milliseconds, std::size_t>> roomiest;
  for (std::size_t i = 0; i < families.size(); ++i) {
    waiting.emplace(
        way == Way::longest_pile_first ? -families[i][0].time() : -sum_of(families[i]).time(), i);
  }
  for (std::size_t i = 0; i < rooms.size(); ++i) {
    roomiest.emplace(-rooms[i], i);
  }
  Piles parts(rooms.size());
  Indices placed(families.size());
  while (!waiting.empty()) {
    auto [rank, index] = waiting.extract(waiting.begin()).value();
    const std::size_t chosen = roomiest.extract(roomiest.begin()).value().second;
    const Piles& family = families[index];
    std::size_t& next = placed[index];
    Pile& part = parts[chosen];
    do {
      rank += family[next].own;
      part.add(family[next++]);
    } while (next < family.size() &&
             (way == Way::whole_families || part.time_with(family[next]) <= rooms[chosen]));
    roomiest.emplace(part.time() - rooms[chosen], chosen);
    if (next < family.size()) {
      waiting.emplace(way == Way::longest_pile_first ? -family[next].time() : rank, index);
    }
  }
  return parts;
}

std::vector<Milliseconds> rooms_for(Milliseconds total, const std::vector<unsigned>& shares) {
  const Milliseconds all = std::accumulate(shares.begin(), shares.end(), Milliseconds{0});
  std::vector<Milliseconds> rooms;
  rooms.reserve(shares.size());
  for (const auto share : shares) {
    rooms.push_back(total * share / all + 1);
  }
  return rooms;
}

/// Cutting repeats some work, so the parts need more room than the uncut total suggests.
Piles pack_with_repeats(const std::vector<Piles>& families, const std::vector<unsigned>& shares,
                        Milliseconds total, Way way) {
  constexpr int kMostRounds = 4;
  Piles parts;
  for (int round = 0; round < kMostRounds; ++round) {
    parts = pack(families, rooms_for(total, shares), way);
    Milliseconds sum = 0;
    for (const auto& part : parts) {
      sum += part.time();
    }
    if (sum <= std::exchange(total, sum)) {
      break;
    }
  }
  return parts;
}

/// With `mixes`, the longest piles are dealt out first, so that all parts get some of them.
Piles divide(const std::vector<Jobs>& artifacts, const std::vector<unsigned>& shares, bool mixes) {
  constexpr Milliseconds kPercentForWholeFamilies = 110;
  constexpr Milliseconds kPercentForFewCuts = 103;
  const Piles singles = pile_for_each(artifacts);
  const Milliseconds total = sum_of(singles).time();
  const auto rooms = rooms_for(total, shares);
  const Milliseconds largest = std::ranges::max(rooms);
  const auto families = families_of(artifacts, singles, largest);
  const auto finish = [&](const Piles& parts) {
    Milliseconds excess = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      excess = std::max(excess, parts[i].time() - rooms[i]);
    }
    return largest + excess;
  };

  if (mixes) {
    return pack_with_repeats(families, shares, total, Way::longest_pile_first);
  }
  Piles chosen = pack(families, rooms, Way::whole_families);
  Piles few_cuts = pack_with_repeats(families, shares, total, Way::longest_family_first);
  Piles finest = pack_with_repeats(families, shares, total, Way::longest_pile_first);
  const Milliseconds best = std::min(finish(few_cuts), finish(finest));
  if (finish(chosen) * 100 > best * kPercentForWholeFamilies) {
    chosen = std::move(finish(few_cuts) * 100 > best * kPercentForFewCuts ? finest : few_cuts);
  }
  return chosen;
}

/// Moves the separable jobs of long artifacts to the end of the list, each as if it were an
/// artifact, and returns whose they are.
Indices separate_units(std::vector<Jobs>& artifacts, const std::vector<unsigned>& shares) {
  const Piles singles = pile_for_each(artifacts);
  const Milliseconds longest =
      std::max(kShortestPiece, std::ranges::max(rooms_for(sum_of(singles).time(), shares)) / 2);
  Indices owners;
  for (std::size_t i = 0; i < singles.size(); ++i) {
    if (singles[i].own <= longest) {
      continue;
    }
    for (auto& job : std::exchange(artifacts[i], {})) {
      // Their estimates err together, so no part should consist of them alone.
      job.kin = {};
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
  for (const auto& pile : divide(items, shares, !owners.empty())) {
    for (const auto member : pile.members) {
      part_of[member] = parts.size();
    }
    parts.push_back({{}, static_cast<double>(pile.time()) / 1000});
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
