#include "util/log.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "util/secrets.hpp"

namespace kjit::inline util::log {
namespace {

/// The log's state. It is guarded by stderr's own lock, which the C library frees in the child of a
/// fork.
struct Console {
  static void lock() { flockfile(stderr); }
  static void unlock() { funlockfile(stderr); }

  std::optional<Level> least;
  bool terminal = false;
  bool colour = false;
  std::string pinned;
};

/// Never destroyed, since other threads may log while the process exits.
Console& console() {
  static auto& instance = *new Console;
  return instance;
}

constexpr const char* kEraseLine = "\r\x1b[K";
thread_local std::string* held_text = nullptr;

void print(const std::string& text) {
  auto& out = console();
  const std::scoped_lock lock(out);
  const std::string whole = out.pinned.empty() ? text : kEraseLine + text + out.pinned;
  std::fwrite(whole.data(), 1, whole.size(), stderr);
}

}  // namespace

std::optional<Level> level_named(std::string_view name) {
  const Strings names{"debug", "info", "warning", "error"};
  const auto found = std::ranges::find(names, lower(name) == "warn" ? "warning" : lower(name));
  return found == names.end() ? std::nullopt
                              : std::optional(static_cast<Level>(found - names.begin()));
}

void start(Level least, bool terminal, bool colour) {
  console().least = least;
  console().terminal = terminal;
  console().colour = terminal && colour;
}

bool shows(Level level) {
  if (const auto least = console().least) {
    return level >= *least;
  }
  const char* setting = std::getenv("KJIT_LOG");
  return level >= level_named(setting == nullptr ? "" : setting).value_or(Level::info);
}

bool on_terminal() { return console().terminal; }

void relay(Level level, std::string_view text) {
  if (!shows(level) || text.empty()) {
    return;
  }
  const std::string line = hide_secrets(text.substr(0, text.find_last_not_of('\n') + 1)) + "\n";
  if (held_text != nullptr) {
    *held_text += line;
  } else {
    print(line);
  }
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
  const std::scoped_lock lock(out);
  if (out.terminal && shows(Level::info) && line != out.pinned) {
    out.pinned = std::move(line);
    std::fputs((kEraseLine + out.pinned).c_str(), stderr);
  }
}

Held::Held() { held_text = &text_; }

Held::~Held() {
  held_text = nullptr;
  print(text_);
}

}  // namespace kjit::inline util::log
