#pragma once

#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "base/process.hpp"

namespace kjit {

/// Keeps a command from being silent: a bar on a terminal, and in a pipe a line for each finished
/// job and another whenever nothing has been said for a few seconds.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// What is going on while no job runs.
  void doing(std::string activity);
  /// The jobs still to come, the seconds that they are thought to take, and how many run at once.
  void expect(std::size_t jobs, double seconds, unsigned lanes);
  void started(std::size_t job, std::string label, double expected_seconds);
  /// Without a `remark` no line is printed for it.
  void finished(std::size_t job, const std::string& remark);

 private:
  struct Running {
    std::string label;
    double expected = 0;
    Stopwatch clock;
  };
  void tick();
  [[nodiscard]] std::string status() const;
  [[nodiscard]] double seconds_left() const;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool over_ = false;
  std::string activity_ = "planning";
  std::map<std::size_t, Running> running_;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
  unsigned lanes_ = 1;
  double expected_left_ = 0;
  /// Of the finished jobs. Their ratio corrects the expectation for the others.
  double expected_so_far_ = 1;
  double taken_so_far_ = 1;
  Stopwatch clock_;
  double next_line_ = 1;
  std::thread thread_;
};

}  // namespace kjit
