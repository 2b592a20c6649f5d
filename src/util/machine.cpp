#include "util/machine.hpp"

#include <sched.h>
#include <sys/utsname.h>

#include <array>

#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::inline util {
namespace {

/// The number in word `index` of a file; 0 for "max", -1 and a missing file.
std::uint64_t number_in(const std::string& file, std::size_t index = 0) {
  const auto text = try_read_file(file).value_or("");
  const auto words = split(text, " \n");
  return index < words.size() ? parse_number(words[index]).value_or(0) : 0;
}

void apply_limits(const std::string& group, Resources& resources) {
  for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    if (const auto bytes = number_in(group + file)) {
      resources.memory = std::min(resources.memory, bytes);
    }
  }
  const std::array<std::array<std::uint64_t, 2>, 2> shares{
      {{number_in(group + "/cpu.max"), number_in(group + "/cpu.max", 1)},
       {number_in(group + "/cpu.cfs_quota_us"), number_in(group + "/cpu.cfs_period_us")}}};
  for (const auto& [quota, period] : shares) {
    if (quota > 0 && period > 0) {
      resources.cpus = static_cast<unsigned>(
          std::min<std::uint64_t>(resources.cpus, (quota + period - 1) / period));
    }
  }
}

/// This process's group in the hierarchy of a mount with the given type and options.
std::string group_in(std::string_view memberships, std::string_view type,
                     std::string_view options) {
  for (const auto line : lines(memberships)) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string_view::npos) {
      continue;
    }
    const auto controllers = split(line.substr(first + 1, second - first - 1), ",");
    if (controllers.empty() ? type == "cgroup2"
                            : type == "cgroup" && has(split(options, ","), controllers[0])) {
      return std::string(line.substr(second + 1));
    }
  }
  return {};
}

}  // namespace

Resources within_cgroup(Resources machine, const std::string& root) {
  const auto memberships = try_read_file(root + "/proc/self/cgroup").value_or("");
  const auto mounts = try_read_file(root + "/proc/self/mountinfo").value_or("");
  for (const auto line : lines(mounts)) {
    // ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS... - TYPE SOURCE OPTIONS
    const auto words = split(line, " ");
    if (words.size() < 10) {
      continue;
    }
    std::string group = group_in(memberships, words[words.size() - 3], words.back());
    if (group.empty()) {
      continue;
    }
    // A container mounts only its own part of the hierarchy.
    if (words[3] != "/") {
      group = path::is_under(group, words[3]) ? group.substr(words[3].size()) : "";
    }
    const std::string mount_point = root + std::string(words[4]);
    for (; group.size() > 1; group = path::parent(group)) {
      apply_limits(mount_point + group, machine);
    }
    apply_limits(mount_point, machine);
  }
  return machine;
}

Resources available_resources() {
  Resources machine;
  std::array<cpu_set_t, 8> allowed{};
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) == 0) {
    machine.cpus = static_cast<unsigned>(CPU_COUNT_S(sizeof allowed, allowed.data()));
  }
  const auto meminfo = try_read_file("/proc/meminfo").value_or("");
  const auto available = split(line_after(meminfo, "MemAvailable:"), " ");
  machine.memory = available.empty() ? UINT64_MAX : parse_number(available[0]).value_or(0) * 1024;
  return within_cgroup(machine);
}

std::string host_cpu() {
  utsname names{};
  uname(&names);
  return names.machine;
}

Digest cpu_model() {
  const auto cpuinfo = try_read_file("/proc/cpuinfo", 1 << 16).value_or("");
  Hasher hasher;
  for (const char* field : {"vendor_id", "cpu family", "model\t", "cache size", "flags", "Features",
                            "CPU implementer", "CPU part"}) {
    hasher.add(line_after(cpuinfo, field));
  }
  return hasher.digest();
}

}  // namespace kjit::inline util
