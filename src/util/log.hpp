#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// All that kjit and libkjit say on stderr. Safe to call from any thread.

namespace kjit::inline util::log {

enum class Level : std::uint8_t { debug, info, warning, error };

/// For a value of KJIT_LOG.
std::optional<Level> level_named(std::string_view name);
/// Without this call, as in libkjit, each message follows KJIT_LOG as it is at that moment.
void start(Level least, bool terminal, bool colour);
bool shows(Level level);
bool on_terminal();
void write(Level level, std::string_view message);
/// Passes on a compiler's own words.
void relay(Level level, std::string_view text);
/// On a terminal, keeps one line below all other output. An empty line takes it away.
void pin(std::string line);

/// Keeps back what this thread logs until the object ends.
class Held {
 public:
  Held();
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held();

  void discard() { text_.clear(); }

 private:
  std::string text_;
};

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  if (shows(Level::debug)) {
    write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
  }
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace kjit::inline util::log
