#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Sizes, durations and counts as people write and read them. `what` names the setting in errors.

namespace kjit::inline util {

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

/// "1024", "1.5G", "200MB" or "8 GiB". All units are powers of 1024.
std::uint64_t parse_size(std::string_view text, std::string_view what);
/// "90" or "90s", "10m", "2h", "30d" or "1w", in seconds.
double parse_duration(std::string_view text, std::string_view what);
std::uint64_t parse_count(std::string_view text, std::string_view what);

std::string format_size(std::uint64_t bytes);
std::string format_duration(double seconds);
/// "1 file", "2 files".
std::string plural(std::uint64_t count, std::string_view noun);

}  // namespace kjit::inline util
