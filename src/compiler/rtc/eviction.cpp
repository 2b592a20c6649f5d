#include "compiler/rtc/eviction.hpp"

#include <unistd.h>

#include "util/file.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::compiler {

std::uint64_t header_budget(const Variables& environment) {
  const auto size_in = [&](const char* name, std::uint64_t otherwise) {
    const auto found = environment.find(name);
    return found == environment.end() || found->second.empty() ? otherwise
                                                               : parse_size(found->second, name);
  };
  return size_in("KJIT_PCH_MAX_SIZE",
                 std::min(2 * kGiB, size_in("KJIT_CACHE_MAX_SIZE", UINT64_MAX) / 4));
}

void trim_headers(const std::string& directory, std::uint64_t budget) {
  constexpr std::size_t kMaxRecords = 512;
  std::multimap<std::int64_t, std::string, std::greater<>> by_use;
  for (const auto& name : list_directory(directory)) {
    if (!name.starts_with('.') && name != "lock") {
      const auto stamp = stamp_of_entry(path::join(directory, replace_all(name, ".pch", ".kept")));
      by_use.emplace(stamp.value_or(Stamp{}).modified_ns, path::join(directory, name));
    }
  }
  std::uint64_t bytes = 0;
  std::size_t records = 0;
  for (const auto& [used, file] : by_use) {
    const bool is_header = file.ends_with(".pch");
    bytes += is_header ? stamp_of_entry(file).value_or(Stamp{}).size : 0;
    if (is_header ? bytes > budget : ++records > kMaxRecords) {
      unlink(file.c_str());
    }
  }
}

}  // namespace kjit::compiler
