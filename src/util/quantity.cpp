#include "util/quantity.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "util/error.hpp"
#include "util/text.hpp"

namespace kjit::inline util {
namespace {

using Units = std::map<std::string, double>;

double parse_scaled(std::string_view text, const Units& units, std::string_view what,
                    std::string_view examples) {
  constexpr double kLargest = 9e18;
  text = trim(text);
  double value = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, std::chars_format::fixed);
  const auto unit = units.find(lower(trim({end, last})));
  if (error != std::errc() || unit == units.end() || !std::isfinite(value) || value < 0 ||
      value * unit->second > kLargest) {
    throw Error(Fault::usage, fmt::format("{}: cannot read '{}'", what, text),
                fmt::format("write it like {}", examples));
  }
  return value * unit->second;
}

}  // namespace

std::uint64_t parse_size(std::string_view text, std::string_view what) {
  Units units{{"", 1}, {"b", 1}};
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    scale *= 1024;
    for (const char* suffix : {"", "b", "i", "ib"}) {
      units[prefix + suffix] = scale;
    }
  }
  return static_cast<std::uint64_t>(parse_scaled(text, units, what, "500M or 8G"));
}

double parse_duration(std::string_view text, std::string_view what) {
  const Units units{{"", 1},     {"ms", 0.001}, {"s", 1},     {"m", 60},
                    {"min", 60}, {"h", 3600},   {"d", 86400}, {"w", 604800}};
  return parse_scaled(text, units, what, "90s, 10m, 2h or 30d");
}

std::uint64_t parse_count(std::string_view text, std::string_view what) {
  const auto count = parse_number(trim(text));
  if (!count) {
    throw Error(Fault::usage, fmt::format("{}: '{}' is not a whole number", what, text));
  }
  return *count;
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) {
    return fmt::format("{} B", bytes);
  }
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) {
    value /= 1024;
  }
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_duration(double seconds) {
  if (seconds < 60) {
    return fmt::format("{:.1f} s", seconds);
  }
  const auto whole = static_cast<std::uint64_t>(seconds);
  return whole < 3600 ? fmt::format("{} min {} s", whole / 60, whole % 60)
                      : fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string plural(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace kjit::inline util
