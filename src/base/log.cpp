#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <mutex>

#include "base/secrets.hpp"

namespace kjit::log {
namespace {

struct Console {
  Console() { logger.set_pattern("%v"); }

  std::mutex mutex;
  spdlog::logger logger{"kjit", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  Level least = Level::info;
  bool terminal = false;
  bool colour = false;
  std::string pinned;
};

Console& console() {
  static Console instance;
  return instance;
}

constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

void start(Level least, bool terminal, bool colour) {
  console().least = least;
  console().terminal = terminal;
  console().colour = terminal && colour;
}

bool shows(Level level) { return level >= console().least; }
bool on_terminal() { return console().terminal; }

void relay(Level level, std::string_view text) {
  if (!shows(level) || text.empty()) {
    return;
  }
  auto& out = console();
  const std::scoped_lock lock(out.mutex);
  if (!out.pinned.empty()) {
    std::fputs(kEraseLine, stderr);
  }
  out.logger.info(hide_secrets(text.substr(0, text.find_last_not_of('\n') + 1)));
  std::fputs(out.pinned.c_str(), stderr);
}

void write(Level level, std::string_view message) {
  std::string label;
  if (level >= Level::warning) {
    label = level == Level::error ? "error: " : "warning: ";
    if (console().colour) {
      label = fmt::format("\x1b[1;{}m{}\x1b[0m", level == Level::error ? 31 : 33, label);
    }
  }
  relay(level, fmt::format("kjit: {}{}", label, message));
}

void pin(std::string line) {
  auto& out = console();
  const std::scoped_lock lock(out.mutex);
  if (out.terminal && shows(Level::info) && line != out.pinned) {
    out.pinned = std::move(line);
    std::fputs((kEraseLine + out.pinned).c_str(), stderr);
  }
}

}  // namespace kjit::log
