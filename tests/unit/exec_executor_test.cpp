#include "exec/executor.hpp"
#include "support.hpp"

namespace kjit {
namespace {

using Ending = exec::Outcome::Ending;

/// An executor whose steps are answered by a function, at once. A goal is one letter.
class Rehearsal : public exec::Workers {
 public:
  using Answer = std::function<exec::Outcome(char, const exec::StepRequest&)>;

  explicit Rehearsal(Answer answer)
      : executor({2, 1, 100},
                 {[](const Step& step) { return exec::StepRequest{step}; },
                  [](const Step& /*step*/) { return Usage{1, 10}; },
                  [this](const Digest& /*lock*/) { return waited < locked_until; },
                  [](const Step& /*step*/, const exec::StepResult& /*result*/,
                     const exec::Span& /*span*/) {}},
                 nullptr, 60),
        answer_(std::move(answer)) {}

  exec::Executor::Ids add(std::string_view goals, bool as_batch = false,
                          Step::Kind kind = Step::Kind::compile) {
    std::vector<Step> steps;
    for (const char letter : goals) {
      const std::string name(1, letter);
      Step& step = steps.emplace_back(Step{kind});
      step.goals = {{{}, hash(name), hash(name), name}};
      step.batch = as_batch ? std::optional(Digest{}) : std::nullopt;
    }
    return executor.add(std::move(steps));
  }

  Results wait(double seconds) override {
    waited += queue_.empty() ? seconds : 0;
    Results results;
    for (const auto& [id, request] : std::exchange(queue_, {})) {
      exec::StepResult& result = results.emplace_back(id, exec::StepResult{}).second;
      runs += runs.empty() ? "" : results.size() == 1 ? " | " : " ";
      for (const auto& goal : request.step.goals) {
        runs += goal.label;
        result.outcomes.push_back(answer_(goal.label[0], request));
      }
    }
    return results;
  }

  /// Gives the batches that ran, with | between those that did not run at the same time.
  const std::string& run() {
    executor.run(*this);
    return runs;
  }

  [[nodiscard]] exec::Outcome outcome(const std::string& goal) const {
    const exec::Outcome* found = executor.outcome(hash(goal));
    return found != nullptr ? *found : exec::Outcome{Ending::changed, "it has not run"};
  }

  exec::Executor executor;
  std::string runs;
  double waited = 0;
  double locked_until = 0;

 private:
  Answer answer_;
};

exec::Outcome always_made(char /*goal*/, const exec::StepRequest& /*request*/) {
  return {Ending::made};
}

TEST_CASE("A goal that is asked for twice runs once", "[exec]") {
  Rehearsal rehearsal(always_made);
  CHECK(rehearsal.add("aba").size() == 2);
  CHECK(rehearsal.add("b").empty());
  CHECK(rehearsal.run() == "a b");
}

TEST_CASE("Steps that are added during a run are part of it, and links go first", "[exec]") {
  Rehearsal rehearsal(always_made);
  const auto compiles = rehearsal.add("abcde");
  const auto module = rehearsal.executor.then(
      {compiles[0], compiles[1]}, 0, [&] { return rehearsal.add("L", false, Step::Kind::link); });
  std::string before_last;
  rehearsal.executor.then({module}, 0, [&] {
    before_last = rehearsal.runs;
    return exec::Executor::Ids{};
  });
  CHECK(rehearsal.run() == "a b | L c | d e");
  CHECK(before_last == "a b | L c");
}

TEST_CASE("A bad goal leaves its batch first, and the others are built despite a stop", "[exec]") {
  Rehearsal rehearsal([&](char goal, const exec::StepRequest& request) -> exec::Outcome {
    if (request.step.goals.size() == 4) {
      return {Ending::split, "", "", goal == 'c' ? 1U : 3U, goal == 'c'};
    }
    rehearsal.executor.stop();
    return {goal == 'c' ? Ending::failed : Ending::made};
  });
  rehearsal.add("abcd", true);
  CHECK(rehearsal.run() == "abcd | c abd");
  CHECK(rehearsal.outcome("c").ending == Ending::failed);
  CHECK(rehearsal.outcome("d").ending == Ending::made);
}

TEST_CASE("After a stop only links start, and what waits is still told", "[exec]") {
  Rehearsal rehearsal(always_made);
  bool is_told = false;
  rehearsal.executor.then(rehearsal.add("ab"), 0, [&] {
    is_told = true;
    return rehearsal.add("L", false, Step::Kind::link);
  });
  rehearsal.executor.stop();
  CHECK(rehearsal.run() == "L");
  CHECK(is_told);
  CHECK(rehearsal.executor.outcome(hash("a")) == nullptr);
}

TEST_CASE("A batch that lacks memory is halved, and a goal fails only after it ran alone",
          "[exec]") {
  Rehearsal rehearsal([](char /*goal*/, const exec::StepRequest& /*request*/) {
    return exec::Outcome{Ending::out_of_memory, "signal 9"};
  });
  rehearsal.add("abcd", true);
  CHECK(rehearsal.run() == "abcd | ac bd | a c | b d | a | c | b | d");
  CHECK(rehearsal.outcome("a").reason == "killed for memory even when it ran alone (signal 9)");
}

TEST_CASE("A goal that another process is making takes no job while it waits", "[exec]") {
  Rehearsal rehearsal([&](char goal, const exec::StepRequest& request) -> exec::Outcome {
    const bool is_locked = goal == 'a' && rehearsal.waited < rehearsal.locked_until;
    return {request.impatient || goal != 'a' ? Ending::made
            : is_locked                      ? Ending::busy
                                             : Ending::found};
  });
  rehearsal.add("abcd");
  SECTION("until the lock is free") {
    rehearsal.locked_until = 5;
    CHECK(rehearsal.run() == "a b | c d | a");
    CHECK(rehearsal.outcome("a").ending == Ending::found);
    CHECK(rehearsal.waited < 6);
  }
  SECTION("or its patience has run out") {
    rehearsal.locked_until = 1000;
    CHECK(rehearsal.run() == "a b | c d | a");
    CHECK(rehearsal.outcome("a").ending == Ending::made);
    CHECK(rehearsal.waited < 61);
  }
}

TEST_CASE("A lock that is taken again and again is given up", "[exec]") {
  Rehearsal rehearsal([](char /*goal*/, const exec::StepRequest& request) {
    return exec::Outcome{request.impatient ? Ending::made : Ending::busy};
  });
  rehearsal.add("a");
  CHECK(std::ranges::count(rehearsal.run(), 'a') == 33);
}

TEST_CASE("A goal whose inputs changed is reported, and runs again only on request", "[exec]") {
  Rehearsal rehearsal([](char /*goal*/, const exec::StepRequest& /*request*/) {
    return exec::Outcome{Ending::changed, "a.h changed"};
  });
  rehearsal.add("a");
  CHECK(rehearsal.run() == "a");
  CHECK(rehearsal.outcome("a").reason == "a.h changed");
  rehearsal.add("a");
  CHECK(rehearsal.run() == "a | a");
}

}  // namespace
}  // namespace kjit
