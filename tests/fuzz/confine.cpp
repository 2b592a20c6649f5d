#include "confine.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <cerrno>

#include "util/path.hpp"
#include "util/text.hpp"

namespace kjit {
namespace {

thread_local const std::string* confined_to = nullptr;

/// Sets errno as for a missing file where the path, or any step on its way, is outside.
bool may_look_at(std::string_view path) {
  if (confined_to == nullptr) {
    return true;
  }
  bool is_inside = path::is_under(path, *confined_to);
  int depth = 0;
  for (const auto part : split(is_inside ? path.substr(confined_to->size()) : "", "/")) {
    depth += part == ".." ? -1 : part == "." ? 0 : 1;
    is_inside = is_inside && depth >= 0;
  }
  errno = is_inside ? errno : ENOENT;
  return is_inside;
}

}  // namespace

Confinement::Confinement(const std::string& directory) { confined_to = &directory; }
Confinement::~Confinement() { confined_to = nullptr; }

// The linker's --wrap sends calls here. A Disk opens only what it has found with these.
extern "C" {

int __real_stat(const char* path, struct stat* status);
DIR* __real_opendir(const char* path);
char* __real_realpath(const char* path, char* buffer);

int __wrap_stat(const char* path, struct stat* status) {
  return may_look_at(path) ? __real_stat(path, status) : -1;
}
DIR* __wrap_opendir(const char* path) { return may_look_at(path) ? __real_opendir(path) : nullptr; }
char* __wrap_realpath(const char* path, char* buffer) {
  return may_look_at(path) ? __real_realpath(path, buffer) : nullptr;
}
}

}  // namespace kjit
