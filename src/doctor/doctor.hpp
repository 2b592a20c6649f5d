#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cache/local/store.hpp"
#include "compiler/toolchain.hpp"
#include "target/devices.hpp"

// `kjit doctor`: what this machine has, and whether it works together.

namespace kjit::doctor {

/// An error stops a build, or keeps its kernels from running on this machine.
enum class Severity : std::uint8_t { warning, error };

struct Finding {
  Severity severity = Severity::error;
  /// "cuda", "nvrtc", "hip", "hiprtc", "triton", "driver", "settings", "cache" and so on.
  std::string topic;
  std::string problem;
  std::string remedy;
  /// The finding is about a missing or unusable toolchain, which makes an error's exit status 3.
  bool in_toolchain = false;
};

using Findings = std::vector<Finding>;

enum class State : std::uint8_t { works, broken, absent };

/// One installed toolchain, or the lack of any of its kind.
struct ToolchainInfo {
  std::string kind;
  std::string title;
  compiler::Location location;
  /// Whether a build would use this toolchain, of all those of its kind.
  bool used = false;
  State state = State::absent;
  /// Why the toolchain is absent or broken.
  std::string reason;
  std::string version;
  /// "classic", "conda", "pip" or "system".
  std::string layout;
  std::string host;
  std::string host_version;
  std::string host_origin;
  Strings archs;
  /// What the trial kernel was compiled for, and the time that it took.
  std::string trial_arch;
  double trial_seconds = 0;
};

struct Setting {
  std::string name;
  std::string value;
  /// Where the value comes from: a flag, a variable, or "default".
  std::string source;
};

struct Diagnosis {
  target::Devices devices;
  /// The CUDA driver's version as cuDriverGetVersion gives it; 0 without a driver.
  int cuda_driver = 0;
  /// The versions of the kernel modules; empty where they are not loaded.
  std::string nvidia_module;
  std::string amdgpu_module;
  /// The architectures that a build would choose; empty where it would need --arch.
  Archs archs;
  std::vector<Setting> settings;
  std::vector<ToolchainInfo> toolchains;
  Findings findings;

  /// 3 for an error in a toolchain, 1 for any other, or 0.
  [[nodiscard]] int exit_status() const;
  [[nodiscard]] bool has_gpu(Vendor vendor) const;
};

/// The command line of `kjit doctor`.
struct DoctorOptions {
  /// The parts to check, from `part_names`; empty for all that the architectures need.
  Strings parts;
  Strings archs;
  std::string out;
  std::string cache_dir;
  Strings cache_layers;
  compiler::ToolChoices tools;
};

/// The kinds of toolchain, and "machine", which selects no toolchain.
Strings part_names();

void examine_devices(Diagnosis& diagnosis);
void examine_settings(const DoctorOptions& options, const Environment& environment,
                      Diagnosis& diagnosis);
/// Checks that the cache, scratch and output directories can be written. Leaves no file in them.
void examine_directories(const DoctorOptions& options, const Environment& environment,
                         Diagnosis& diagnosis);
/// Tries each toolchain with a temporary cache, and calls `done` as each one finishes. Call it
/// after the other checks, since it needs the devices and architectures that they find.
void examine_toolchains(const DoctorOptions& options, const Environment& environment,
                        Diagnosis& diagnosis,
                        const std::function<void(const ToolchainInfo&)>& done);

/// The sections of the text report, in the order in which they are printed.
std::string format_machine(const Diagnosis& diagnosis);
std::string format_toolchain(const ToolchainInfo& info);
std::string format_findings(const Diagnosis& diagnosis);
std::string format_json(const Diagnosis& diagnosis);

/// "12.4" for 12040.
std::string cuda_release(int number);

}  // namespace kjit::doctor
