#include "util/temporary.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <ctime>
#include <random>

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::inline util {
namespace {

bool is_dead(pid_t pid) {
  if (kill(pid, 0) != 0) {
    return errno == ESRCH;
  }
  // In a container without an init process, killed processes stay as zombies.
  return contains(try_read_file(fmt::format("/proc/{}/stat", pid)).value_or(""), ") Z ");
}

}  // namespace

const std::string& host_id() {
  static const std::string id = [] {
    struct stat pids{};
    stat("/proc/self/ns/pid", &pids);
    const auto boot = try_read_file("/proc/sys/kernel/random/boot_id").value_or("");
    return hash(fmt::format("{} {}", boot, pids.st_ino)).hex().substr(0, 10);
  }();
  return id;
}

std::string temporary_name(std::string_view prefix) {
  static std::random_device random;
  return fmt::format("{}{}-{}-{:08x}", prefix, host_id(), getpid(), random());
}

void collect_abandoned(const std::string& directory, std::string_view prefix) {
  constexpr std::time_t kDay = 86400;
  for (const auto& name : list_directory(directory)) {
    if (!name.starts_with(prefix)) {
      continue;
    }
    const auto parts = split(std::string_view(name).substr(prefix.size()), "-");
    const auto pid = parts.size() == 3 ? parse_number(parts[1]).value_or(0) : 0;
    const std::string path = path::join(directory, name);
    struct stat status{};
    if (pid == 0 || pid > INT_MAX || lstat(path.c_str(), &status) != 0) {
      continue;
    }
    if (parts[0] == host_id() ? is_dead(static_cast<pid_t>(pid))
                              : status.st_mtime + kDay < std::time(nullptr)) {
      remove_tree(path);
    }
  }
}

std::string scratch_base(const Environment& environment) {
  for (const auto& candidate : Strings{environment.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"}) {
    if (!candidate.empty() && access(candidate.c_str(), W_OK | X_OK) == 0) {
      if (std::string real = real_path(candidate); path::is_plain(real)) {
        return real;
      }
    }
  }
  throw Error(Fault::failed, "there is no writable temporary directory",
              "set TMPDIR to one whose path has only letters, digits and / . _ + -");
}

Scratch::Scratch(const std::string& base)
    : path_(path::join(base, temporary_name(kScratchDirectory))) {
  if (mkdir(path_.c_str(), 0700) != 0) {
    throw os_error("create the directory", path_);
  }
}

Scratch::~Scratch() { remove_tree(path_); }

}  // namespace kjit::inline util
