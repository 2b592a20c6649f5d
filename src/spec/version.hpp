#pragma once

#include <string_view>

namespace kjit::spec {

/// A range is bounds such as ">=12.4" and "<13", joined by commas. A bound compares as many
/// components as it has, so 12.8.93 is "==12.8" and not ">12.8".
bool is_version_range(std::string_view range);
bool version_within(std::string_view version, std::string_view range);

}  // namespace kjit::spec
