#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "jit/on_demand.hpp"

namespace kjit::jit {

/// Answers many requests at once. One thread looks them up, so that a hit never waits for a
/// compile, and other threads compile the misses.
class Server {
 public:
  struct Job {
    /// The id by which the client knows the job, as JSON text.
    std::string id;
    JitQuery wanted;
    Strings aot;
    /// A background job waits for all foreground jobs, and may share a compiler's pass with other
    /// background jobs.
    bool background = false;

    std::unique_ptr<JitRequest> request;
    Stopwatch clock;
    double next_report = 1;
    std::string activity;
  };
  /// The listeners are called from any thread, one call at a time.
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
  using JobRef = std::list<Job>::iterator;

  void look_up_jobs();
  void compile_jobs(bool takes_background);
  std::vector<JobRef> take_batch(bool takes_background);
  void finish(JobRef job, const Answer& answer);

  const JitSettings settings_;
  const unsigned lanes_;
  const Listeners listeners_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Job> open_;
  /// Both queues have the foreground jobs first.
  std::deque<JobRef> to_look_up_;
  std::deque<JobRef> to_compile_;
  std::vector<std::thread> threads_;
  bool is_stopping_ = false;
  std::thread lookup_thread_;
};

}  // namespace kjit::jit
