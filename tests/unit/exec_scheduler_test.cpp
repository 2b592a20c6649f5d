#include <map>
#include <random>

#include "exec/scheduler.hpp"
#include "support.hpp"

namespace kjit {
namespace {

using Ids = exec::Scheduler::Ids;

exec::Scheduler::Node needing(std::uint64_t bytes, unsigned threads = 1) {
  return {1, [bytes] { return bytes; }, threads};
}

exec::Scheduler::Node lasting(double seconds, bool is_urgent = false) {
  return {seconds, needing(1).bytes, 1, is_urgent};
}

/// Starts all that may start now.
Ids start_all(exec::Scheduler& scheduler) {
  Ids started;
  while (const auto start = scheduler.next()) {
    started.push_back(start->id);
  }
  return started;
}

TEST_CASE("The longest path starts first, not the longest node", "[exec]") {
  exec::Scheduler scheduler({8, 8, 100});
  const auto alone = scheduler.add(lasting(5));
  const auto head = scheduler.add(lasting(1));
  const auto middle = scheduler.add(lasting(1), {head});
  scheduler.add(lasting(4), {middle});
  CHECK(start_all(scheduler) == Ids{head, alone});
  scheduler.finish(head);
  CHECK(start_all(scheduler) == Ids{middle});
}

TEST_CASE("An urgent node passes longer ones, and a node without threads needs no job", "[exec]") {
  exec::Scheduler scheduler({1, 1, 100});
  scheduler.add(lasting(9));
  const auto urgent = scheduler.add(lasting(1, true));
  CHECK(start_all(scheduler) == Ids{urgent});
  const auto callback = scheduler.add({});
  CHECK(start_all(scheduler) == Ids{callback});
}

TEST_CASE("Dependents wait for the nodes that a running node adds", "[exec]") {
  exec::Scheduler scheduler({8, 8, 100});
  const auto first = scheduler.add(lasting(1));
  const auto early = scheduler.add(lasting(2), {first});
  CHECK(start_all(scheduler) == Ids{first});
  const auto added = scheduler.add(lasting(1));
  scheduler.finish(first, {added});
  const auto late = scheduler.add(lasting(1), {first});
  CHECK(start_all(scheduler) == Ids{added});
  scheduler.finish(added);
  CHECK(start_all(scheduler) == Ids{early, late});
}

TEST_CASE("A node waits until its memory is free, and smaller ones wait behind it", "[exec]") {
  exec::Scheduler scheduler({8, 8, 100});
  const Ids ids{scheduler.add(needing(60)), scheduler.add(needing(60)), scheduler.add(needing(40))};
  CHECK(start_all(scheduler) == Ids{ids[0]});
  scheduler.finish(ids[0]);
  CHECK(start_all(scheduler) == Ids{ids[1], ids[2]});
}

TEST_CASE("A node is admitted by the latest estimate of its memory", "[exec]") {
  exec::Scheduler scheduler({8, 8, 100});
  std::uint64_t estimate = 60;
  for (int i = 0; i < 4; ++i) {
    scheduler.add({1, [&] { return estimate; }, 1});
  }
  CHECK(start_all(scheduler) == Ids{0});
  estimate = 30;
  scheduler.finish(0);
  CHECK(start_all(scheduler) == Ids{1, 2, 3});
}

TEST_CASE("A node above the budget runs, and alone", "[exec]") {
  exec::Scheduler scheduler({8, 8, 100});
  const Ids ids{scheduler.add(needing(1)), scheduler.add(needing(500)), scheduler.add(needing(1))};
  for (const auto id : ids) {
    CHECK(start_all(scheduler) == Ids{id});
    scheduler.finish(id);
  }
}

TEST_CASE("A node gets only the threads that memory and the queue leave", "[exec]") {
  const auto threads = [](std::uint64_t bytes, int queued) {
    exec::Scheduler scheduler({8, 8, 100});
    for (int i = 0; i <= queued; ++i) {
      scheduler.add(needing(bytes, 6));
    }
    return scheduler.next().value_or(exec::Scheduler::Start{}).threads;
  };
  CHECK(threads(10, 0) == 6);
  CHECK(threads(30, 0) == 3);
  CHECK(threads(10, 3) == 2);
  CHECK(threads(10, 50) == 1);
}

TEST_CASE("A growing graph runs each node once, after its inputs and within capacity", "[exec]") {
  constexpr std::size_t kNodes = 2000;
  std::mt19937 random(1);
  exec::Scheduler scheduler({4, 8, 1000});
  std::vector<std::pair<std::uint64_t, Ids>> nodes;
  std::map<exec::Scheduler::Id, std::uint64_t> running;
  std::set<exec::Scheduler::Id> done;
  while (done.size() < kNodes) {
    for (auto count = 1 + random() % 2; count > 0 && nodes.size() < kNodes; --count) {
      const Ids after =
          nodes.empty() ? Ids{} : Ids{random() % nodes.size(), random() % nodes.size()};
      nodes.emplace_back(1 + random() % 1000, after);
      scheduler.add(needing(nodes.back().first, 3), after);
    }
    while (const auto start = scheduler.next()) {
      const auto& [bytes, after] = nodes[start->id];
      REQUIRE(std::ranges::all_of(after, [&](auto id) { return done.contains(id); }));
      REQUIRE(start->lane < 4);
      running[start->id] = bytes * start->threads;
    }
    std::uint64_t held = 0;
    for (const auto& [id, bytes] : running) {
      held += bytes;
    }
    REQUIRE(held <= 1000);
    REQUIRE_FALSE(running.empty());
    const auto ended = std::next(running.begin(), static_cast<long>(random() % running.size()));
    REQUIRE(done.insert(ended->first).second);
    scheduler.finish(ended->first);
    running.erase(ended);
  }
}

}  // namespace
}  // namespace kjit
