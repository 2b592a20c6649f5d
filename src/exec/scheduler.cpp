#include "exec/scheduler.hpp"

#include <algorithm>
#include <utility>

namespace kjit::exec {

Scheduler::Rank Scheduler::rank(Id id) const {
  const Vertex& vertex = vertices_[id];
  const bool has_threads = vertex.node.threads > 0;
  return {has_threads, !vertex.node.is_urgent,
          has_threads ? -(vertex.node.seconds + vertex.tail) : 0, id};
}

void Scheduler::lengthen(Id id, double tail) {
  Vertex& vertex = vertices_[id];
  if (tail <= vertex.tail) {
    return;
  }
  const bool is_ready = ready_.erase(rank(id)) > 0;
  vertex.tail = tail;
  if (is_ready) {
    ready_.insert(rank(id));
  }
  for (const Id input : vertex.inputs) {
    lengthen(input, vertex.node.seconds + tail);
  }
}

void Scheduler::wait_for(Id id, const Ids& inputs) {
  Vertex& vertex = vertices_[id];
  vertex.inputs = inputs;
  std::erase_if(vertex.inputs, [&](Id input) { return vertices_[input].phase == Phase::done; });
  vertex.open_inputs = vertex.inputs.size();
  for (const Id input : vertex.inputs) {
    vertices_[input].dependents.push_back(id);
    lengthen(input, vertex.node.seconds + vertex.tail);
  }
  advance(id);
}

void Scheduler::advance(Id id) {
  Vertex& vertex = vertices_[id];
  if (vertex.open_inputs == 0 && vertex.phase == Phase::waiting) {
    ready_.insert(rank(id));
  } else if (vertex.open_inputs == 0) {
    vertex.phase = Phase::done;
    for (const Id dependent : std::exchange(vertex.dependents, {})) {
      --vertices_[dependent].open_inputs;
      advance(dependent);
    }
  }
}

Scheduler::Id Scheduler::add(const Node& node, const Ids& after) {
  vertices_.push_back({node});
  wait_for(vertices_.size() - 1, after);
  return vertices_.size() - 1;
}

std::optional<Scheduler::Start> Scheduler::next() {
  if (ready_.empty()) {
    return std::nullopt;
  }
  Start start{std::get<Id>(*ready_.begin())};
  Vertex& vertex = vertices_[start.id];
  if (vertex.node.threads > 0) {
    const std::uint64_t budget = std::max<std::uint64_t>(capacity_.memory, 1);
    const auto bytes = std::clamp<std::uint64_t>(vertex.node.bytes(), 1, budget);
    const std::uint64_t fitting = (budget - bytes_) / bytes;
    if (fitting == 0 || lanes_.size() >= capacity_.jobs) {
      return std::nullopt;
    }
    // A node gets further threads only of the cores that the other ready nodes leave idle.
    const std::uint64_t share =
        (capacity_.cores - std::min(threads_, capacity_.cores)) / ready_.size();
    start.threads = static_cast<unsigned>(
        std::clamp<std::uint64_t>(std::min(share, fitting), 1, vertex.node.threads));
    while (!lanes_.insert(start.lane).second) {
      ++start.lane;
    }
    vertex.bytes = bytes * start.threads;
    bytes_ += vertex.bytes;
    threads_ += start.threads;
  }
  ready_.erase(ready_.begin());
  vertex.phase = Phase::running;
  return vertex.start = start;
}

void Scheduler::finish(Id id, const Ids& continued_by) {
  Vertex& vertex = vertices_[id];
  if (vertex.start.threads > 0) {
    lanes_.erase(vertex.start.lane);
    bytes_ -= vertex.bytes;
    threads_ -= vertex.start.threads;
  }
  vertex.phase = Phase::continued;
  vertex.node = {};
  wait_for(id, continued_by);
}

}  // namespace kjit::exec
