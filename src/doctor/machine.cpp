// Drivers, GPUs and the directories that a build writes to.
#include <fmt/format.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "aot/host.hpp"
#include "doctor/doctor.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"
#include "util/temporary.hpp"

namespace kjit::doctor {
namespace {

std::string module_version(const std::string& name) {
  const std::string directory = "/sys/module/" + name;
  if (access(directory.c_str(), F_OK) != 0) {
    return {};
  }
  // A module that came with the kernel has no version of its own.
  return std::string(trim(try_read_file(directory + "/version").value_or("the kernel's own")));
}

std::string driver_remedy(const std::string& failure) {
  if (contains(failure, "STUB")) {
    return "take the toolkit's stubs directory out of LD_LIBRARY_PATH";
  }
  if (contains(failure, "NO_DEVICE")) {
    return "check CUDA_VISIBLE_DEVICES, and that a container was started with its GPUs";
  }
  return "see what nvidia-smi says; a driver that was updated needs a restart";
}

std::string nearest_existing(std::string directory) {
  while (directory != "/" && access(directory.c_str(), F_OK) != 0) {
    directory = path::parent(directory);
  }
  return directory;
}

/// Why a test file cannot be written, or nothing. Only a real write reveals an exhausted quota.
std::string write_error(const std::string& directory) {
  const std::string file = path::join(directory, temporary_name(kTemporaryFile));
  std::string cause;
  try {
    write_file(file, std::string(std::size_t{1} << 16, 'k'));
  } catch (const Error& error) {
    cause = std::generic_category().message(error.code());
  }
  unlink(file.c_str());
  return cause;
}

void check_space(const std::string& topic, const std::string& directory, const std::string& remedy,
                 Findings& findings) {
  constexpr std::uint64_t kLowSpace = kGiB;
  const std::string existing = nearest_existing(directory);
  struct statvfs disk{};
  if (const std::string cause = write_error(existing); !cause.empty()) {
    findings.push_back({Severity::error, topic,
                        fmt::format("{} takes no more files: {}", directory, cause), remedy});
  } else if (statvfs(existing.c_str(), &disk) == 0 && disk.f_blocks > 0 &&
             disk.f_bavail * disk.f_frsize < kLowSpace) {
    findings.push_back({Severity::warning, topic,
                        fmt::format("the disk of {} has only {} free", directory,
                                    format_size(disk.f_bavail * disk.f_frsize)),
                        remedy});
  }
}

void examine_cache(const cache::CachePlaces& cache, Findings& findings) {
  const std::string elsewhere = "set KJIT_CACHE_DIR to a directory that you can write to";
  const std::string problem = cache.wanted.empty()
                                  ? "there is no cache directory, as HOME is not set"
                                  : fmt::format("the cache {} cannot be written", cache.wanted);
  if (cache.writable.empty()) {
    findings.push_back(
        {Severity::error, "cache", fmt::format("{}, and {}", problem, cache.obstacle), elsewhere});
    return;
  }
  if (cache.writable != cache.wanted) {
    findings.push_back({Severity::warning, "cache",
                        fmt::format("{}, so what is compiled goes to {}, which may not last",
                                    problem, cache.writable),
                        elsewhere});
  }
  const std::string staging = cache::store_root(cache.writable) + "/tmp";
  check_space("cache", access(staging.c_str(), F_OK) == 0 ? staging : cache.writable,
              "free some space, as by `kjit clear-cache --older-than 30d`, or set KJIT_CACHE_DIR "
              "to another disk",
              findings);
  for (const auto& layer : cache.layers) {
    if (layer != cache.wanted && access(cache::store_root(layer).c_str(), R_OK | X_OK) != 0) {
      findings.push_back({Severity::warning, "cache",
                          fmt::format("the layer {} holds no cache that can be read", layer),
                          "name the directory that was KJIT_CACHE_DIR when it was filled"});
    }
  }
}

}  // namespace

void examine_devices(Diagnosis& diagnosis) {
  diagnosis.devices = target::find_devices();
  diagnosis.cuda_driver = aot::installed_driver();
  diagnosis.nvidia_module = module_version("nvidia");
  diagnosis.amdgpu_module = module_version("amdgpu");
  if (const std::string& failure = diagnosis.devices.cuda_failure; !failure.empty()) {
    diagnosis.findings.push_back({Severity::warning, "driver",
                                  "the CUDA driver does not start: " + failure,
                                  driver_remedy(failure)});
  }
  if (diagnosis.has_gpu(Vendor::rocm) && access("/dev/kfd", R_OK | W_OK) != 0) {
    diagnosis.findings.push_back({Severity::warning, "driver",
                                  "there is an AMD GPU, but /dev/kfd cannot be opened",
                                  "join the group that owns it, or pass it into the container"});
  }
}

void examine_directories(const DoctorOptions& options, const Environment& environment,
                         Diagnosis& diagnosis) {
  Findings& findings = diagnosis.findings;
  examine_cache(cache::choose_cache(options.cache_dir, options.cache_layers, environment),
                findings);
  try {
    check_space("scratch", scratch_base(environment), "free some space, or set TMPDIR", findings);
  } catch (const Error& error) {
    findings.push_back({Severity::error, "scratch", error.what()});
  }
  if (const std::string out = path::absolute(options.out); can_write_in(out)) {
    check_space("output", out, "free some space, or pass another --out", findings);
  } else {
    findings.push_back({Severity::warning, "output",
                        fmt::format("the output directory {} cannot be written", out),
                        "build with another --out"});
  }
}

}  // namespace kjit::doctor
