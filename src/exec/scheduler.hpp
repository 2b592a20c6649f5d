#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "exec/capacity.hpp"

namespace kjit::exec {

/// A graph that can grow while it runs, and the order in which its nodes start: longest path first,
/// within the capacity. It runs nothing and reads no clock.
class Scheduler {
 public:
  using Id = std::size_t;
  using Ids = std::vector<Id>;

  struct Node {
    double seconds = 0;
    /// The memory of one thread, asked for when the node is next, since other nodes' runs improve
    /// the estimate. A node that exceeds the capacity by itself runs alone.
    std::function<std::uint64_t()> bytes;
    /// The most threads that it can use. With 0 it needs no capacity, and starts once it is ready.
    unsigned threads = 0;
    /// It starts before longer paths.
    bool is_urgent = false;
  };

  struct Start {
    Id id = 0;
    unsigned threads = 0;
    /// Nodes with threads that run at the same time have different lanes, counted from 0.
    std::size_t lane = 0;
  };

  explicit Scheduler(Capacity capacity) : capacity_(capacity) {}

  Id add(const Node& node, const Ids& after = {});
  /// Nothing while the first ready node does not fit, so small nodes cannot starve a large one.
  std::optional<Start> next();
  /// Frees a started node's capacity. Its dependents now wait for the nodes of `continued_by`.
  void finish(Id id, const Ids& continued_by = {});

 private:
  enum class Phase : std::uint8_t { waiting, running, continued, done };

  struct Vertex {
    Node node;
    Phase phase = Phase::waiting;
    Ids inputs;
    Ids dependents;
    std::size_t open_inputs = 0;
    /// The seconds of the longest path that starts after this node.
    double tail = 0;
    Start start;
    std::uint64_t bytes = 0;
  };
  using Rank = std::tuple<bool, bool, double, Id>;

  [[nodiscard]] Rank rank(Id id) const;
  void wait_for(Id id, const Ids& inputs);
  void lengthen(Id id, double tail);
  void advance(Id id);

  Capacity capacity_;
  std::vector<Vertex> vertices_;
  std::set<Rank> ready_;
  std::set<std::size_t> lanes_;
  std::uint64_t bytes_ = 0;
  unsigned threads_ = 0;
};

}  // namespace kjit::exec
