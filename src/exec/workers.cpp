#include "exec/workers.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <cstring>

#include "exec/runner.hpp"
#include "util/signals.hpp"

namespace kjit::exec {
namespace {

constexpr const char* kNinja = "ninja";

int milliseconds(double seconds) { return static_cast<int>(seconds * 1000); }

/// `message` is the last that the worker sent.
Outcome death_by(const std::optional<std::string>& message) {
  if (!message || message->size() != 1) {
    return {.ending = Outcome::Ending::died,
            .reason = "its step was killed or crashed",
            .was_killed = true};
  }
  const int number = static_cast<unsigned char>(message->front());
  return {Outcome::Ending::died,
          fmt::format("its step crashed with signal {} ({})", number, strsignal(number))};
}

}  // namespace

Workers::Results ThisProcess::wait(double seconds) {
  if (queue_.empty()) {
    poll(nullptr, 0, milliseconds(seconds));
    return {};
  }
  const auto [id, request] = std::move(queue_.front());
  queue_.pop_front();
  return {{id, StepRunner(request, -1).run()}};
}

ProcessPool::ProcessPool(const Environment& environment)
    : environment_(compiler::compiler_environment(environment)) {
  // Workers are kjit too. Their programs get an environment of their own.
  if (const auto preloaded = environment.all().find("LD_PRELOAD");
      preloaded != environment.all().end()) {
    environment_.insert(*preloaded);
  }
  environment_["KJIT_STEP_PROGRAM"] = own_executable();
  environment_[kChannelVariable] = listener_->address();
}

ProcessPool::~ProcessPool() {
  constexpr double kGrace = 5;
  listener_.reset();
  workers_.clear();
  for (auto& [name, process] : processes_) {
    process.stop(kGrace);
  }
}

void ProcessPool::run_ninja(Command ninja, const std::vector<Edge>& edges) {
  for (const auto& [name, inputs] : edges) {
    edges_[name].open_inputs = inputs.size();
    for (const auto& input : inputs) {
      edges_[input].dependents.push_back(name);
    }
    if (inputs.empty()) {
      expected_.insert(name);
    }
  }
  ninja.environment = environment_;
  processes_.try_emplace(kNinja, ninja);
}

void ProcessPool::dispatch() {
  std::erase_if(workers_, [&](Worker& worker) {
    const auto edge = edges_.find(worker.edge);
    if (worker.step || edge == edges_.end() || !edge->second.succeeded.has_value()) {
      return false;
    }
    const bool succeeded = edge->second.succeeded == true;
    worker.channel.send(succeeded ? kExitSuccess : kExitFailure);
    for (const auto& name : edge->second.dependents) {
      if (succeeded && --edges_.at(name).open_inputs == 0 && processes_.contains(kNinja)) {
        expected_.insert(name);
      }
    }
    return true;
  });
  for (auto& worker : workers_) {
    if (!queue_.empty() && !worker.step && !worker.edge.empty()) {
      const auto& [id, request] = queue_.front();
      worker.step = id;
      worker.goals = request.step.goals.size();
      worker.channel.send(wire::encode(request));
      queue_.pop_front();
    }
  }
  while (expected_.size() < queue_.size()) {
    const std::string name = fmt::format("spare-{}", ++spares_started_);
    processes_.try_emplace(name, Command{{own_executable(), "step", name}, "/", environment_});
    expected_.insert(name);
  }
}

bool ProcessPool::receive(Worker& worker, Results& results) {
  const auto message = worker.channel.receive();
  stop_if_interrupted();
  if (const auto id = std::exchange(worker.step, std::nullopt)) {
    auto result = message ? wire::decode<StepResult>(*message) : std::nullopt;
    const bool is_alive = result.has_value();
    results.emplace_back(*id, result ? std::move(*result)
                                     : StepResult{std::vector(worker.goals, death_by(message))});
    return is_alive;
  }
  if (!worker.edge.empty() || !message) {
    return false;
  }
  worker.edge = *message;
  expected_.erase(worker.edge);
  false_starts_ = 0;
  has_met_an_edge_ = has_met_an_edge_ || edges_.contains(worker.edge);
  return true;
}

void ProcessPool::reap() {
  constexpr std::size_t kMostFalseStarts = 8;
  std::erase_if(processes_, [&](auto& named) {
    auto& [name, process] = named;
    if (process.read_output()) {
      return false;
    }
    const Exit exit = process.wait();
    const std::string words = compiler::first_error(exit.out + exit.err);
    if (name == kNinja && exit.status != 0 && !has_met_an_edge_) {
      throw Error(Fault::failed, fmt::format("ninja ended with status {} before any step ran: {}",
                                             exit.status, words));
    }
    if (name == kNinja) {
      // Spare workers take the steps whose edges it has left.
      std::erase_if(expected_, [&](const auto& edge) { return edges_.contains(edge); });
    } else if (expected_.erase(name) > 0 && ++false_starts_ >= kMostFalseStarts) {
      throw Error(Fault::failed, fmt::format("`kjit step` ends with status {} as it starts: {}",
                                             exit.status, words));
    }
    return true;
  });
}

Workers::Results ProcessPool::wait(double seconds) {
  dispatch();
  std::vector<pollfd> waits;
  for (const auto& worker : workers_) {
    waits.push_back({worker.channel.descriptor(), POLLIN, 0});
  }
  for (const auto& [name, process] : processes_) {
    waits.push_back({process.output_descriptor(), POLLIN, 0});
  }
  waits.push_back({listener_->descriptor(), POLLIN, 0});
  poll(waits.data(), waits.size(), milliseconds(seconds));
  stop_if_interrupted();
  Results results;
  auto wait = waits.begin();
  for (auto worker = workers_.begin(); worker != workers_.end(); ++wait) {
    worker = wait->revents == 0 || receive(*worker, results) ? std::next(worker)
                                                             : workers_.erase(worker);
  }
  while (auto channel = listener_->accept()) {
    workers_.push_back({std::move(*channel)});
  }
  reap();
  return results;
}

void ProcessPool::finish() {
  const bool succeeded =
      std::ranges::all_of(edges_, [](const auto& edge) { return edge.second.succeeded == true; });
  while (succeeded && processes_.contains(kNinja)) {
    wait(1);
  }
}

}  // namespace kjit::exec
