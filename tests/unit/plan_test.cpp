#include <random>

#include "plan/schedule.hpp"
#include "plan/unity.hpp"
#include "support.hpp"

namespace kjit {
namespace {

/// One action for each letter. Equal letters can share a batch, and '-' must stay alone.
std::vector<Action> actions_of(std::string_view kinds) {
  std::vector<Action> actions(kinds.size());
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    Goal& goal = actions[i].goals.emplace_back();
    goal.id = {0, i};
    goal.label = kinds[i];
    if (kinds[i] != '-') {
      actions[i].batch = hash(goal.label);
    }
  }
  return actions;
}

using Numbers = std::multiset<std::size_t>;

Numbers batch_sizes(const std::vector<Action>& batches) {
  Numbers sizes;
  for (const auto& batch : batches) {
    sizes.insert(batch.goals.size());
  }
  return sizes;
}

TEST_CASE("Variants share as few passes as keep the cores busy", "[plan]") {
  const auto actions = actions_of(std::string(24, 'a'));
  CHECK(batch_sizes(make_batches(actions, 1, {})) == Numbers{24});
  CHECK(batch_sizes(make_batches(actions, 4, {})) == Numbers{6, 6, 6, 6});
  CHECK(make_batches(actions, 64, {}).size() == 24);
  CHECK(batch_sizes(make_batches(actions_of("aab-b-a"), 1, {})) == Numbers{1, 1, 2, 3});
  CHECK(make_batches({}, 4, {}).empty());
}

TEST_CASE("All templates are rendered by one process", "[plan]") {
  auto actions = actions_of("---");
  for (auto& action : actions) {
    action.kind = Action::Kind::render;
  }
  CHECK(batch_sizes(make_batches(actions, 8, {})) == Numbers{3});
}

TEST_CASE("Batching keeps each goal once, among its kind and within its limit", "[plan]") {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    std::string kinds(random() % 200, ' ');
    BatchLimits limits;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      kinds[i] = "aaaabc-"[random() % 7];
      if (random() % 4 == 0) {
        limits[{0, i}] = 1 + random() % 4;
      }
    }
    const std::size_t cores = 1 + random() % 16;
    CAPTURE(kinds, cores);
    std::set<Digest> seen;
    for (const auto& batch : make_batches(actions_of(kinds), cores, limits)) {
      REQUIRE((batch.batch || batch.goals.size() == 1));
      for (const auto& goal : batch.goals) {
        REQUIRE(seen.insert(goal.id).second);
        REQUIRE(goal.label == batch.goals[0].label);
        REQUIRE((!limits.contains(goal.id) || batch.goals.size() <= limits[goal.id]));
      }
    }
    CHECK(seen.size() == kinds.size());
  }
}

TEST_CASE("A unity group that fails sets apart the sources that errors name", "[plan]") {
  const Strings sources{"src/a.cu", "src/b.cu", "src/c.cu", "src/d.cu"};
  CHECK(split_group(sources, "src/c.cu(3): error: x\nsrc/a.cu:1: warning: y\n") ==
        Groups{{0, 1, 3}, {2}});
  CHECK(split_group(sources, "src/x.h:1: error: z\n") == Groups{{0, 1}, {2, 3}});
  CHECK(split_group(sources, "src/b.cu:1: error\nsrc/c.cu:1: error\nsrc/d.cu:1: error\n") ==
        singles(4));
}

TEST_CASE("Splitting a group loses no source and always makes progress", "[plan]") {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    Strings sources(2 + random() % 12);
    std::string log;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      sources[i] = fmt::format("src/{}.cu", i);
      log += random() % 3 == 0 ? sources[i] + ":1: error: x\n" : "";
    }
    CAPTURE(sources, log);
    Numbers members;
    for (const auto& group : split_group(sources, log)) {
      REQUIRE((!group.empty() && group.size() < sources.size()));
      members.insert(group.begin(), group.end());
    }
    for (std::size_t i = 0; i < sources.size(); ++i) {
      REQUIRE(members.count(i) == 1);
    }
  }
}

}  // namespace
}  // namespace kjit
