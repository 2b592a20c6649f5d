#pragma once

#include <cstdint>
#include <string>

#include "util/hash.hpp"

namespace kjit::inline util {

struct Resources {
  unsigned cpus = 1;
  std::uint64_t memory = 0;
};

/// Lowers `machine` to the tightest CPU and memory limits among this process's control group, v1
/// or v2, and its ancestors. `root` is put before /proc and the mount points.
Resources within_cgroup(Resources machine, const std::string& root = "");
/// What this process may use, by CPU affinity, free memory and control group.
Resources available_resources();

/// "x86_64" or "aarch64".
std::string host_cpu();
/// A hash of the CPU's model and features, which are what -march=native depends on.
Digest cpu_model();

}  // namespace kjit::inline util
