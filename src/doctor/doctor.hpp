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
  /// The toolchain that a build would take is missing or unusable.
  bool in_toolchain = false;
};

using Findings = std::vector<Finding>;

enum class State : std::uint8_t { works, broken, absent };

/// One installed toolchain, or the lack of any of its kind.
struct ToolchainInfo {
  std::string kind;
  std::string title;
  compiler::Location location;
  /// It is the one of its kind that a build takes.
  bool used = false;
  State state = State::absent;
  /// Why it is absent or broken.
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
  /// The flag or variable, or "default".
  std::string source;
};

struct Diagnosis {
  target::Devices devices;
  /// As cuDriverGetVersion gives it; 0 without a driver.
  int cuda_driver = 0;
  /// Of the kernel modules; empty where they are not loaded.
  std::string nvidia_module;
  std::string amdgpu_module;
  /// What a build would be for; none where it would have to be told.
  Archs archs;
  std::vector<Setting> settings;
  std::vector<ToolchainInfo> toolchains;
  Findings findings;

  /// 3 for an error in a toolchain, 1 for any other, or 0.
  [[nodiscard]] int exit_status() const;
  [[nodiscard]] bool has_gpu(Vendor vendor) const;
};

/// What the command line says.
struct DoctorOptions {
  /// Among `doctor_parts`; none means all that the architectures need.
  Strings parts;
  Strings archs;
  std::string out;
  std::string cache_dir;
  Strings cache_layers;
  compiler::ToolChoices tools;
};

/// The kinds of toolchain, and "machine" for none of them.
Strings part_names();

void examine_devices(Diagnosis& diagnosis);
void examine_settings(const DoctorOptions& options, const Environment& environment,
                      Diagnosis& diagnosis);
/// The cache, the scratch directory and the output directory. Leaves nothing in them.
void examine_directories(const DoctorOptions& options, const Environment& environment,
                         Diagnosis& diagnosis);
/// After the others. Compiles in a cache of its own, and tells `done` of each as it finishes.
void examine_toolchains(const DoctorOptions& options, const Environment& environment,
                        Diagnosis& diagnosis,
                        const std::function<void(const ToolchainInfo&)>& done);

/// The parts of the text, in the order in which they become known.
std::string format_machine(const Diagnosis& diagnosis);
std::string format_toolchain(const ToolchainInfo& info);
std::string format_findings(const Diagnosis& diagnosis);
std::string format_json(const Diagnosis& diagnosis);

/// "12.4" for 12040.
std::string cuda_release(int number);

}  // namespace kjit::doctor
