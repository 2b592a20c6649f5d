#include <random>

#include "exec/batches.hpp"
#include "exec/groups.hpp"
#include "support.hpp"

namespace kjit {
namespace {

/// One step for each letter. Equal letters can share a batch, and '-' must stay alone.
std::vector<Step> steps_of(std::string_view kinds) {
  std::vector<Step> steps(kinds.size());
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    exec::Goal& goal = steps[i].goals.emplace_back();
    goal.id = {0, i};
    goal.label = kinds[i];
    if (kinds[i] != '-') {
      steps[i].batch = hash(goal.label);
    }
  }
  return steps;
}

using Numbers = std::multiset<std::size_t>;

Numbers batch_sizes(const std::vector<Step>& batches) {
  Numbers sizes;
  for (const auto& batch : batches) {
    sizes.insert(batch.goals.size());
  }
  return sizes;
}

TEST_CASE("Variants share as few passes as keep the cores busy", "[exec]") {
  const auto steps = steps_of(std::string(24, 'a'));
  CHECK(batch_sizes(exec::make_batches(steps, 1)) == Numbers{24});
  CHECK(batch_sizes(exec::make_batches(steps, 4)) == Numbers{6, 6, 6, 6});
  CHECK(exec::make_batches(steps, 64).size() == 24);
  CHECK(batch_sizes(exec::make_batches(steps_of("aab-b-a"), 1)) == Numbers{1, 1, 2, 3});
  CHECK(exec::make_batches({}, 4).empty());
}

TEST_CASE("All templates are rendered by one process", "[exec]") {
  auto steps = steps_of("---");
  for (auto& step : steps) {
    step.kind = Step::Kind::render;
  }
  CHECK(batch_sizes(exec::make_batches(steps, 8)) == Numbers{3});
}

TEST_CASE("Batching keeps each goal once and among its kind", "[exec]") {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    std::string kinds(random() % 400, ' ');
    for (auto& kind : kinds) {
      kind = "aaaabc-"[random() % 7];
    }
    const std::size_t cores = 1 + random() % 16;
    CAPTURE(kinds, cores);
    std::set<Digest> seen;
    for (const auto& batch : exec::make_batches(steps_of(kinds), cores)) {
      REQUIRE((batch.batch || batch.goals.size() == 1));
      REQUIRE(batch.goals.size() <= 128);
      for (const auto& goal : batch.goals) {
        REQUIRE(seen.insert(goal.id).second);
        REQUIRE(goal.label == batch.goals[0].label);
      }
    }
    CHECK(seen.size() == kinds.size());
  }
}

TEST_CASE("A unity group that fails sets apart the sources that errors name", "[exec]") {
  const Strings sources{"src/a.cu", "src/b.cu", "src/c.cu", "src/d.cu"};
  CHECK(exec::split_group(sources, "src/c.cu(3): error: x\nsrc/a.cu:1: warning: y\n") ==
        exec::Groups{{0, 1, 3}, {2}});
  CHECK(exec::split_group(sources, "src/x.h:1: error: z\n") == exec::Groups{{0, 1}, {2, 3}});
  CHECK(exec::split_group(sources, "src/b.cu:1: error\nsrc/c.cu:1: error\nsrc/d.cu:1: error\n") ==
        exec::singles(4));
}

TEST_CASE("Splitting a group loses no source and always makes progress", "[exec]") {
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
    for (const auto& group : exec::split_group(sources, log)) {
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
