#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "jit/on_demand.hpp"

namespace kjit::jit {

/// Answers many questions at once. One thread looks them up, so that a hit never waits for a
/// compile, and others compile what that misses.
class Server {
 public:
  struct Job {
    /// Names the job to whoever asked.
    std::string id;
    JitQuery question;
    Strings aot;
    /// It waits for all that are not, and may share a compiler's pass with others that are.
    bool background = false;

    std::unique_ptr<JitRequest> demand;
    Stopwatch clock;
    double next_word = 1;
    std::string activity;
  };
  /// Each is called from any thread, one call at a time.
  struct Listeners {
    std::function<void(const Job&, const Answer&)> answered;
    std::function<void(const Job&)> still_working;
  };

  /// `lanes` compiles run at once, and one more that is not in the background.
  Server(JitSettings settings, unsigned lanes, Listeners listeners);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Waits for the compiles that are running, which an interrupt cuts short.
  ~Server();

  void add(Job job);
  /// Reports on the jobs that have been silent for long. False where none is open.
  bool tick();

 private:
  using Place = std::list<Job>::iterator;

  void look_up_jobs();
  void compile_jobs(bool takes_background);
  std::vector<Place> take_batch(bool takes_background);
  void finish(Place job, const Answer& answer);

  const JitSettings settings_;
  const unsigned lanes_;
  const Listeners listeners_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Job> open_;
  /// Each has the foreground's jobs first.
  std::deque<Place> unseen_;
  std::deque<Place> missed_;
  std::vector<std::thread> threads_;
  bool over_ = false;
  std::thread looker_;
};

}  // namespace kjit::jit
