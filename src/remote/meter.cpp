#include "remote/meter.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"

namespace kjit {

Meter::Meter(std::string what, std::size_t files, std::uint64_t bytes)
    : what_(std::move(what)), files_(files), bytes_(bytes), next_(log::on_terminal() ? 0 : 1.5) {}

Meter::~Meter() { log::pin(""); }

void Meter::show(std::size_t files_done, std::uint64_t bytes_done) {
  constexpr std::uint64_t kWidth = 20;
  const double now = clock_.seconds();
  if (now < next_) {
    return;
  }
  next_ = now + (log::on_terminal() ? 0.1 : 5);
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(bytes_done) / (now + 1e-3));
  const std::string figures = fmt::format(
      "{} of {}, {}{}, {}/s", files_done, plural(std::max(files_, files_done), "file"),
      format_size(bytes_done), bytes_ > 0 ? " of " + format_size(bytes_) : "", format_size(rate));
  if (!log::on_terminal()) {
    log::info("{}: {}", what_, figures);
    return;
  }
  const std::uint64_t filled = bytes_ > 0 ? kWidth * bytes_done / bytes_
                                          : kWidth * files_done / std::max<std::size_t>(files_, 1);
  log::pin(fmt::format("[{:<{}}] {}", std::string(std::min(filled, kWidth), '#'), kWidth, figures));
}

}  // namespace kjit
