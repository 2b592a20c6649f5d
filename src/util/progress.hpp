#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "util/process.hpp"

namespace kjit::inline util {

/// The one progress bar: pinned below all other output on a terminal, and a line now and then
/// anywhere else. For one thread at a time.
class ProgressBar {
 public:
  /// Off a terminal, the first line is due after `first` seconds, and the others `pause` apart.
  ProgressBar(char fill, double first, double pause);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  [[nodiscard]] double seconds() const { return clock_.seconds(); }
  [[nodiscard]] bool is_due() const { return seconds() >= next_; }
  /// Off a terminal, `prefix` takes the place of the bar.
  void show(std::uint64_t done, std::uint64_t total, std::string_view text,
            std::string_view prefix = {});
  /// Puts off the next line, since the caller has just printed one.
  void postpone();

 private:
  char fill_;
  double pause_;
  double next_;
  Stopwatch clock_;
};

/// The progress of files that are transferred, packed or checked.
class Meter {
 public:
  /// `bytes` is 0 where the sizes are not known.
  Meter(std::string what, std::size_t files, std::uint64_t bytes = 0)
      : what_(std::move(what)), files_(files), bytes_(bytes) {}

  /// Shows the totals so far. It is not thread-safe, and is cheap enough to call at every step.
  void show(std::size_t files_done, std::uint64_t bytes_done);
  /// Adds to the totals and shows them. It may be called from any thread.
  void add(std::size_t files, std::uint64_t bytes);

 private:
  std::string what_;
  std::size_t files_;
  std::uint64_t bytes_;
  std::mutex mutex_;
  std::size_t files_added_ = 0;
  std::uint64_t bytes_added_ = 0;
  ProgressBar bar_{'#', 1.5, 5};
};

/// The progress of jobs, shown by a thread of its own so that a command is never silent. Off a
/// terminal, each finished job gets a line too.
class Progress {
 public:
  Progress();

  /// Sets the activity that is shown while no job runs.
  void doing(std::string activity);
  /// The jobs still to come, the seconds that they are thought to take, and how many run at once.
  void expect(std::size_t jobs, double seconds, unsigned lanes);
  void started(std::size_t job, std::string label, double expected_seconds);
  /// Marks a job as done. With an empty `remark`, no line is printed for it.
  void finished(std::size_t job, const std::string& remark);

 private:
  struct Running {
    std::string label;
    double expected = 0;
    Stopwatch clock;
  };
  void tick(const std::stop_token& stop);
  [[nodiscard]] std::string status() const;
  [[nodiscard]] double seconds_left() const;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::string activity_ = "planning";
  std::map<std::size_t, Running> running_;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
  unsigned lanes_ = 1;
  double expected_left_ = 0;
  /// The expected and actual seconds of the finished jobs. Their ratio corrects the estimate for
  /// the others.
  double expected_so_far_ = 1;
  double taken_so_far_ = 1;
  ProgressBar bar_{'=', 1, 4};
  /// Last, so that it stops before the members that it reads are destroyed.
  std::jthread thread_;
};

}  // namespace kjit::inline util
