#include "util/glob.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <span>

#include "util/path.hpp"

namespace kjit::inline util {
namespace {

void walk(const std::string& at, std::span<const std::string_view> parts, Disk& disk,
          Strings& found) {
  if (parts.empty()) {
    if (disk.is_file(at)) {
      found.push_back(at);
    }
    return;
  }
  const std::string part(parts.front());
  if (!is_glob(part)) {
    walk(path::join(at, part), parts.subspan(1), disk, found);
    return;
  }
  if (part == "**" && parts.size() > 1) {
    walk(at, parts.subspan(1), disk, found);
  }
  for (const auto& name : disk.list(at)) {
    if (fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) {
      continue;
    }
    const std::string child = path::join(at, name);
    if (part != "**" || !disk.is_directory(child)) {
      walk(child, parts.subspan(1), disk, found);
    } else if (disk.real(child) == path::join(disk.real(at), name) &&
               !has(disk.list(child), kOutputMarker)) {
      walk(child, parts, disk, found);
    }
  }
}

}  // namespace

bool is_glob(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

Strings glob(const std::string& directory, const std::string& pattern, Disk& disk) {
  Strings found;
  walk(pattern.starts_with('/') ? "/" : directory, split(pattern, "/"), disk, found);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

std::string find_program(const std::string& name, const Strings& directories, Disk& disk) {
  for (const auto& directory : directories) {
    std::string candidate = path::join(directory, name);
    if (disk.is_file(candidate) && access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return {};
}

std::string find_program(const std::string& name, const Environment& environment, Disk& disk) {
  if (contains(name, "/")) {
    return find_program(path::absolute(name), Strings{"/"}, disk);
  }
  const bool has_path = !environment.get("PATH").empty();
  return find_program(name, has_path ? environment.paths("PATH") : Strings{"/usr/bin", "/bin"},
                      disk);
}

}  // namespace kjit::inline util
