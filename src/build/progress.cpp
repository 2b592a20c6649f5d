#include "build/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/signals.hpp"

namespace kjit {
namespace {

constexpr double kLongestSilence = 4;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress() : thread_([this] { tick(); }) {}

Progress::~Progress() {
  {
    const std::scoped_lock lock(mutex_);
    over_ = true;
  }
  wake_.notify_one();
  thread_.join();
  log::pin("");
}

void Progress::doing(std::string activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = std::move(activity);
}

void Progress::expect(std::size_t jobs, double seconds, unsigned lanes) {
  const std::scoped_lock lock(mutex_);
  total_ = done_ + jobs;
  expected_left_ = seconds;
  lanes_ = lanes;
}

void Progress::started(std::size_t job, std::string label, double expected_seconds) {
  const std::scoped_lock lock(mutex_);
  running_[job] = {std::move(label), expected_seconds, {}};
  total_ = std::max(total_, done_ + running_.size());
  expected_left_ = std::max(expected_left_ - expected_seconds, 0.0);
}

void Progress::finished(std::size_t job, const std::string& remark) {
  const std::scoped_lock lock(mutex_);
  const Running ended = running_.extract(job).mapped();
  ++done_;
  expected_so_far_ += ended.expected;
  taken_so_far_ += ended.clock.seconds();
  if (!remark.empty() && (!log::on_terminal() || log::shows(log::Level::debug))) {
    log::info("[{}/{}] {}: {} ({})", done_, total_, ended.label, remark,
              format_duration(ended.clock.seconds()));
    next_line_ = clock_.seconds() + kLongestSilence;
  }
}

double Progress::seconds_left() const {
  const double scale = taken_so_far_ / expected_so_far_;
  double sum = expected_left_ * scale;
  double longest = 0;
  for (const auto& job : running_) {
    // A job that has overrun is taken to be near its end.
    const double taken = job.second.clock.seconds();
    const double left = std::max(job.second.expected * scale - taken, taken / 4);
    sum += left;
    longest = std::max(longest, left);
  }
  return std::max(longest, sum / lanes_);
}

std::string Progress::status() const {
  if (running_.empty()) {
    return fmt::format("{} ({})", activity_, format_duration(clock_.seconds()));
  }
  const Running& oldest = std::ranges::max_element(running_, {}, [](const auto& job) {
                            return job.second.clock.seconds();
                          })->second;
  return fmt::format("[{}/{}] about {} left; running {} ({}){}", done_, total_,
                     format_duration(seconds_left()), oldest.label,
                     format_duration(oldest.clock.seconds()),
                     running_.size() > 1 ? fmt::format(" and {} more", running_.size() - 1) : "");
}

void Progress::tick() {
  constexpr std::size_t kBar = 20;
  block_signals_in_this_thread();
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, std::chrono::milliseconds(100), [&] { return over_; })) {
    if (log::on_terminal()) {
      const std::size_t filled = total_ == 0 ? 0 : kBar * done_ / total_;
      const std::string line =
          fmt::format("[{:=<{}}{:<{}}] {}", "", filled, "", kBar - filled, status());
      log::pin(fmt::format("{:.{}}", line, terminal_width() - 1));
    } else if (clock_.seconds() >= next_line_) {
      log::info("{}", status());
      next_line_ = clock_.seconds() + kLongestSilence;
    }
  }
}

}  // namespace kjit
