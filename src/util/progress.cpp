#include "util/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "util/log.hpp"
#include "util/quantity.hpp"
#include "util/signals.hpp"

namespace kjit::inline util {

ProgressBar::ProgressBar(char fill, double first, double pause)
    : fill_(fill),
      pause_(log::on_terminal() ? 0.1 : pause),
      next_(log::on_terminal() ? 0 : first) {}

ProgressBar::~ProgressBar() { log::pin(""); }

void ProgressBar::show(std::uint64_t done, std::uint64_t total, std::string_view text,
                       std::string_view prefix) {
  constexpr std::uint64_t kWidth = 20;
  next_ = seconds() + pause_;
  if (!log::on_terminal()) {
    log::info("{}{}", prefix, text);
    return;
  }
  winsize size{};
  const int columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  const std::string filled(std::min(kWidth * done / std::max<std::uint64_t>(total, 1), kWidth),
                           fill_);
  log::pin(fmt::format("{:.{}}", fmt::format("[{:<{}}] {}", filled, kWidth, text), columns - 1));
}

void ProgressBar::postpone() { next_ = log::on_terminal() ? next_ : seconds() + pause_; }

void Meter::show(std::size_t files_done, std::uint64_t bytes_done) {
  if (!bar_.is_due()) {
    return;
  }
  const double rate = static_cast<double>(bytes_done) / (bar_.seconds() + 1e-3);
  const std::string counts =
      fmt::format("{} of {}, {}{}, {}/s", files_done, plural(std::max(files_, files_done), "file"),
                  format_size(bytes_done), bytes_ > 0 ? " of " + format_size(bytes_) : "",
                  format_size(static_cast<std::uint64_t>(rate)));
  bar_.show(bytes_ > 0 ? bytes_done : files_done, bytes_ > 0 ? bytes_ : files_, counts,
            what_ + ": ");
}

void Meter::add(std::size_t files, std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  show(files_added_ += files, bytes_added_ += bytes);
}

Progress::Progress() : thread_([this](const std::stop_token& stop) { tick(stop); }) {}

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
    bar_.postpone();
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
    return fmt::format("{} ({})", activity_, format_duration(bar_.seconds()));
  }
  const Running& oldest = std::ranges::max_element(running_, {}, [](const auto& job) {
                            return job.second.clock.seconds();
                          })->second;
  return fmt::format("[{}/{}] about {} left; running {} ({}){}", done_, total_,
                     format_duration(seconds_left()), oldest.label,
                     format_duration(oldest.clock.seconds()),
                     running_.size() > 1 ? fmt::format(" and {} more", running_.size() - 1) : "");
}

void Progress::tick(const std::stop_token& stop) {
  block_signals_in_this_thread();
  std::unique_lock lock(mutex_);
  const auto is_over = [&] { return stop.stop_requested(); };
  while (!wake_.wait_for(lock, stop, std::chrono::milliseconds(100), is_over)) {
    if (bar_.is_due()) {
      bar_.show(done_, total_, status());
    }
  }
}

}  // namespace kjit::inline util
