#include "build/round.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <cstring>
#include <list>
#include <unordered_map>

#include "base/channel.hpp"
#include "base/quantity.hpp"
#include "base/signals.hpp"
#include "build/step.hpp"

namespace kjit {
namespace {

std::string label_of(const Action& action) {
  return action.goals[0].label +
         (action.goals.size() > 1 ? " and " + plural(action.goals.size() - 1, "more variant") : "");
}

std::string cause_of_death(const std::optional<std::string>& last_word) {
  if (!last_word || last_word->size() != 1) {
    return "its step was killed or crashed";
  }
  const int number = static_cast<unsigned char>(last_word->front());
  return fmt::format("its step crashed with signal {} ({})", number, strsignal(number));
}

/// Serves the steps that ninja starts.
class Coordinator {
 public:
  Coordinator(Round& round, Progress& progress, const Stopwatch& clock, std::vector<Span>& spans)
      : round_(round),
        progress_(progress),
        clock_(clock),
        spans_(spans),
        admission_(round.memory, round.cores),
        unstarted_(round.actions.size()) {
    for (std::size_t i = 0; i < round.edges.size(); ++i) {
      by_edge_[round.edges[i].id] = i;
    }
  }

  void serve(Listener& listener, Process& ninja) {
    while (ninja.read_output()) {
      std::vector<pollfd> waits{{ninja.output_descriptor(), POLLIN, 0},
                                {listener.descriptor(), POLLIN, 0}};
      for (const auto& step : steps_) {
        waits.push_back({step.channel.descriptor(), POLLIN, 0});
      }
      poll(waits.data(), waits.size(), 200);
      stop_if_interrupted();
      auto wait = waits.begin() + 2;
      for (auto step = steps_.begin(); step != steps_.end(); ++wait) {
        step = wait->revents == 0 || hear(*step) ? std::next(step) : steps_.erase(step);
      }
      while (auto channel = listener.accept()) {
        steps_.push_back({std::move(*channel)});
      }
      admit();
    }
    // Ninja has gone, and a step that still holds an order went with it.
    for (auto& step : steps_) {
      if (step.grant.threads > 0) {
        finish(step, std::nullopt);
      }
    }
  }

  [[nodiscard]] bool heard_any() const { return heard_any_; }
  void hang_up() { steps_.clear(); }

 private:
  struct Connection {
    Channel channel;
    std::optional<Action> action;
    Admission::Grant grant;
    std::size_t lane = 0;
    double start = 0;
    bool is_follow_up = false;
  };

  /// False once the step is done with.
  bool hear(Connection& step) {
    const auto message = step.channel.receive();
    stop_if_interrupted();
    if (step.grant.threads > 0) {
      return finish(step, message);
    }
    const auto edge = message ? by_edge_.find(*message) : by_edge_.end();
    if (edge == by_edge_.end()) {
      return false;
    }
    step.action = std::move(round_.actions[edge->second]);
    by_edge_.erase(edge);
    return true;
  }

  bool finish(Connection& step, const std::optional<std::string>& message) {
    heard_any_ = true;
    auto report = message ? wire::decode<Report>(*message) : std::nullopt;
    const bool died = !report;
    const Action action = *std::exchange(step.action, std::nullopt);
    if (died) {
      report.emplace().outcomes.assign(action.goals.size(),
                                       {Outcome::Ending::died, cause_of_death(message)});
    }
    admission_.release(std::exchange(step.grant, {}));
    lanes_[step.lane] = false;
    spans_.push_back({label_of(action), step.start, clock_.seconds() - step.start, step.lane,
                      report->usage.peak_bytes});
    auto verdict = round_.judge(action, *report);
    progress_.finished(step.lane, verdict.remark);
    stopping_ = stopping_ || (verdict.failed && !round_.keep_going);
    if (verdict.next && !died) {
      step.action = std::move(verdict.next);
      step.is_follow_up = true;
      return true;
    }
    step.channel.send(verdict.failed ? kExitBadly : kExitWell);
    return false;
  }

  /// In the order of arrival, so that small jobs cannot starve a large one.
  void admit() {
    for (auto& step : steps_) {
      if (!step.action || step.grant.threads > 0) {
        continue;
      }
      if (stopping_ && !step.is_follow_up) {
        step.action.reset();
        step.channel.send(kExitBadly);
        continue;
      }
      const Usage usage = round_.estimate(*step.action);
      const Unit& unit = step.action->unit;
      // nvcc preprocesses an object for the host too.
      const bool has_host_pass = step.action->vendor == Vendor::cuda && !unit.archs.empty() &&
                                 unit.product == Unit::Product::object;
      const auto passes = static_cast<unsigned>(unit.archs.size() + (has_host_pass ? 1 : 0));
      step.grant =
          admission_.admit(usage.peak_bytes, passes, unstarted_ - (step.is_follow_up ? 0 : 1));
      if (step.grant.threads == 0) {
        return;
      }
      unstarted_ -= step.is_follow_up ? 0 : 1;
      step.lane = static_cast<std::size_t>(std::ranges::find(lanes_, false) - lanes_.begin());
      lanes_.resize(std::max(lanes_.size(), step.lane + 1));
      lanes_[step.lane] = true;
      step.start = clock_.seconds();
      progress_.started(step.lane, label_of(*step.action), usage.seconds);
      Order order = round_.order(*step.action);
      order.threads = step.grant.threads;
      step.channel.send(wire::encode(order));
    }
  }

  Round& round_;
  Progress& progress_;
  const Stopwatch& clock_;
  std::vector<Span>& spans_;
  Admission admission_;
  std::size_t unstarted_;
  std::unordered_map<std::string, std::size_t> by_edge_;
  std::list<Connection> steps_;
  std::vector<bool> lanes_;
  bool heard_any_ = false;
  bool stopping_ = false;
};

}  // namespace

void run_round(Round& round, Ninja& ninja, Progress& progress, const Stopwatch& clock,
               std::vector<Span>& spans) {
  constexpr double kGrace = 5;
  std::optional<Listener> listener(std::in_place);
  Coordinator coordinator(round, progress, clock, spans);
  Process process(ninja.prepare(round.edges, round.jobs, round.keep_going, listener->address()));
  try {
    coordinator.serve(*listener, process);
  } catch (...) {
    // A step that loses its socket kills its compiler and tidies up; ninja waits for that.
    listener.reset();
    coordinator.hang_up();
    process.stop(kGrace);
    throw;
  }
  const Exit exit = process.wait();
  if (!coordinator.heard_any()) {
    throw Error(Fault::failed, fmt::format("ninja ended with status {} before any step ran: {}",
                                           exit.status, first_error(exit.out + exit.err)));
  }
}

void run_round_here(Round& round, Progress& progress, const Stopwatch& clock,
                    std::vector<Span>& spans) {
  for (auto& first : round.actions) {
    Round::Verdict verdict{"", false, std::move(first)};
    bool failed = false;
    while (const auto action = std::exchange(verdict.next, std::nullopt)) {
      const double start = clock.seconds();
      progress.started(0, label_of(*action), round.estimate(*action).seconds);
      Order order = round.order(*action);
      order.threads = round.cores;
      const Report report = Step(order, -1).run();
      spans.push_back(
          {label_of(*action), start, clock.seconds() - start, 0, report.usage.peak_bytes});
      verdict = round.judge(*action, report);
      progress.finished(0, verdict.remark);
      failed = failed || verdict.failed;
    }
    if (failed && !round.keep_going) {
      return;
    }
  }
}

}  // namespace kjit
