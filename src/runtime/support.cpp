// What libkjit has in place of the shared libraries that the executable uses, spdlog and fmt, and
// its state across a fork.
#include <fmt/format-inl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "runtime/held_log.hpp"
#include "runtime/sync.hpp"

// The rest of fmt's compiled part, which its headers declare extern.
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl(locale_ref) -> char;
template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;

namespace kjit::log {
namespace {

thread_local std::string* held = nullptr;

void print(std::string_view text) {
  if (held != nullptr) {
    *held += text;
  } else {
    std::fwrite(text.data(), 1, text.size(), stderr);
  }
}

}  // namespace

bool on_terminal() { return false; }
void pin(std::string /*line*/) {}

bool shows(Level level) {
  const char* variable = std::getenv("KJIT_LOG");
  const std::string least = lower(variable == nullptr ? "" : variable);
  return level >= (least == "debug"            ? Level::debug
                   : least.starts_with("warn") ? Level::warning
                   : least == "error"          ? Level::error
                                               : Level::info);
}

void write(Level level, std::string_view message) {
  if (shows(level)) {
    const char* label = level == Level::error     ? "error: "
                        : level == Level::warning ? "warning: "
                                                  : "";
    print(fmt::format("kjit: {}{}\n", label, message));
  }
}

void relay(Level level, std::string_view text) {
  if (shows(level)) {
    print(text);
  }
}

}  // namespace kjit::log

namespace kjit::runtime {
namespace {

void before_fork() {
  sync().slow.lock();
  sync().quick.lock();
}

void after_fork() {
  sync().quick.unlock();
  sync().slow.unlock();
}

void after_fork_in_child() {
  ++sync().forks;
  for (const int socket : sync().sockets) {
    close(socket);
  }
  sync().sockets.clear();
  // The old one counts waiters that are not in this process.
  new (&sync().settled) std::condition_variable;
  after_fork();
}

Sync* const state = (pthread_atfork(before_fork, after_fork, after_fork_in_child), new Sync);

}  // namespace

Sync& sync() { return *state; }

HeldLog::HeldLog() { log::held = &text_; }

HeldLog::~HeldLog() {
  log::held = nullptr;
  log::print(text_);
}

}  // namespace kjit::runtime
