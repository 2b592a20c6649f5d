#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

// All that kjit says on stderr. Safe to call from any thread.

namespace kjit::log {

enum class Level : std::uint8_t { debug, info, warning, error };

void start(Level least, bool terminal, bool colour);
bool shows(Level level);
bool on_terminal();
void write(Level level, std::string_view message);
/// Passes on a compiler's own words.
void relay(Level level, std::string_view text);
/// On a terminal, keeps one line below all other output. An empty line takes it away.
void pin(std::string line);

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

}  // namespace kjit::log
