// Finds every toolchain, tries each, and checks them against the driver and the architectures.
#include "exec/toolchains.hpp"

#include <fmt/format.h>

#include <array>
#include <set>

#include "compiler/backend.hpp"
#include "compiler/installed.hpp"
#include "doctor/trial.hpp"
#include "util/log.hpp"
#include "util/path.hpp"

namespace kjit::doctor {
namespace {

using compiler::Engine, compiler::Location;

struct Kind {
  const char* name;
  Vendor vendor;
  Engine engine;
};

constexpr std::array kKinds{
    Kind{"cuda", Vendor::cuda, Engine::driver}, Kind{"nvrtc", Vendor::cuda, Engine::rtc},
    Kind{"hip", Vendor::rocm, Engine::driver}, Kind{"hiprtc", Vendor::rocm, Engine::rtc},
    Kind{"triton", Vendor::cuda, Engine::triton}};

std::string layout_of(const std::string& program) {
  if (contains(program, "-packages/")) {
    return "pip";
  }
  Disk disk;
  // The base environment of a conda may hold anything below it, so only the nearest levels count.
  std::string at = path::parent(program);
  for (int level = 0; level < 3; ++level) {
    at = path::parent(at);
    if (disk.is_directory(at + "/conda-meta")) {
      return "conda";
    }
  }
  return path::is_under(program, "/usr/bin") || path::is_under(program, "/usr/lib") ? "system"
                                                                                    : "classic";
}

/// 12090 for "12.9.86".
int driver_number(const std::string& version) {
  const auto parts = split(version, ".");
  return parts.size() < 2 ? 0
                          : static_cast<int>(parse_number(parts[0]).value_or(0) * 1000 +
                                             parse_number(parts[1]).value_or(0) * 10);
}

bool builds_for(const Strings& known, const Arch& arch) {
  return has(known, arch.is_ptx() ? arch.name : arch.processor());
}

class Examiner {
 public:
  Examiner(const DoctorOptions& options, const Environment& environment, Diagnosis& diagnosis,
           const std::function<void(const ToolchainInfo&)>& done)
      : options_(options), environment_(environment), diagnosis_(diagnosis), done_(done) {}

  void examine(Kind kind) {
    if (kind.engine == Engine::triton && !diagnosis_.archs.empty()) {
      kind.vendor = diagnosis_.archs[0].vendor();
    }
    const bool is_requested = has(options_.parts, kind.name);
    if (!is_requested && (!options_.parts.empty() || (!options_.archs.empty() && !targets(kind)))) {
      return;
    }
    Disk disk;
    const auto others = kind.engine != Engine::driver ? std::vector<Location>{}
                        : kind.vendor == Vendor::cuda
                            ? compiler::installed_nvccs(environment_, disk)
                            : compiler::installed_hip_compilers(environment_, disk);
    const bool is_needed = is_requested || is_named(kind) ||
                           (kind.engine == Engine::driver &&
                            (targets(kind) || (diagnosis_.archs.empty() && !others.empty())));
    Strings seen{disk.real(examine_one(kind, nullptr, is_needed))};
    for (const auto& other : others) {
      if (!has(seen, disk.real(other.driver))) {
        seen.push_back(disk.real(other.driver));
        examine_one(kind, &other, false);
      }
    }
  }

  /// Checks the toolchains in use against the architectures and the driver. It runs after all have
  /// been tried, so that a remedy can name another installed toolchain.
  void compare() {
    for (const auto& info : diagnosis_.toolchains) {
      if (info.used && !info.version.empty()) {
        check_archs(info);
      }
      if (info.used && info.kind == "cuda") {
        check_driver(info);
      }
    }
  }

 private:
  [[nodiscard]] bool targets(const Kind& kind) const {
    return std::ranges::count(diagnosis_.archs, kind.vendor, &Arch::vendor) > 0;
  }

  [[nodiscard]] bool is_named(const Kind& kind) const {
    if (kind.engine != Engine::driver) {
      return kind.engine == Engine::triton && !options_.tools.python.empty();
    }
    return !(kind.vendor == Vendor::cuda ? options_.tools.nvcc : options_.tools.hipcc).empty();
  }

  [[nodiscard]] Arch trial_arch(Vendor vendor, const Strings& known) const {
    Archs wanted = diagnosis_.archs;
    append(wanted, {{"sm_90"}, {"sm_80"}, {"gfx942"}, {"gfx90a"}});
    for (const auto& name : known) {
      wanted.push_back({name});
    }
    for (const auto& arch : wanted) {
      if (arch.vendor() == vendor && !arch.is_ptx() && builds_for(known, arch)) {
        return arch;
      }
    }
    throw Error(Fault::toolchain, "it knows no architecture");
  }

  /// Tries `other`, or if that is null the toolchain that a build would use. Returns its path.
  std::string examine_one(const Kind& kind, const Location* other, bool is_needed) {
    ToolchainInfo info{kind.name, compiler::title_of(kind.vendor, kind.engine),
                       other == nullptr ? Location{} : *other, other == nullptr};
    compiler::ToolChoices tools = options_.tools;
    Variables variables = environment_.all();
    if (other != nullptr) {
      (kind.vendor == Vendor::cuda ? tools.nvcc : tools.hipcc) = other->driver;
      variables["ROCM_PATH"] = variables["ROCM_HOME"] = other->companion;
    }
    Findings findings;
    try {
      if (!try_out(kind, tools, Environment(variables), info, findings)) {
        return {};
      }
    } catch (const Error& error) {
      if (error.fault() == Fault::interrupted) {
        throw;
      }
      log::debug("{}", error.what());
      const std::string message = error.what();
      info.reason = message.substr(0, message.find('\n'));
      // A Python without Triton counts as an absent toolchain, and not as a broken one.
      if (info.location.driver.empty() || (kind.engine == Engine::triton && info.version.empty())) {
        info.state = State::absent;
        info.used = false;
      }
      const bool is_explained =
          std::ranges::count(findings, Severity::error, &Finding::severity) > 0;
      // CUDA_HOME, ROCM_PATH or their like names a directory without a compiler.
      const bool is_misnamed = info.location.driver.empty() && error.code() == ENOENT;
      if (!is_explained && (is_needed || is_misnamed || info.state == State::broken)) {
        findings.push_back({Severity::error, kind.name, info.reason,
                            info.trial_arch.empty() ? "" : trial_remedy(message)});
      }
    }
    for (auto& finding : findings) {
      finding.in_toolchain = true;
      finding.severity = is_needed ? finding.severity : Severity::warning;
      if (other != nullptr) {
        finding.problem = fmt::format("{}, which is not used: {}", other->driver, finding.problem);
      }
    }
    append(diagnosis_.findings, findings);
    done_(diagnosis_.toolchains.emplace_back(std::move(info)));
    return diagnosis_.toolchains.back().location.driver;
  }

  /// Fills in `info` and compiles the trial kernel. Returns false for an nvcc that is only a
  /// wrapper of a toolkit that has already been tried.
  bool try_out(const Kind& kind, const compiler::ToolChoices& tools, const Environment& environment,
               ToolchainInfo& info, Findings& findings) {
    Disk disk;
    info.state = State::broken;
    const std::string origin = info.location.origin;
    info.location =
        compiler::backend_for(kind.vendor, kind.engine).locate(tools, environment, disk);
    info.location.engine = kind.engine;
    info.location.origin = origin.empty() ? info.location.origin : origin;

    const Scratch scratch(scratch_base(environment));
    const std::string cache = scratch.path() + "/cache";
    cache::Store store({cache, {}, cache}, disk);
    const Toolchain toolchain =
        exec::Toolchains(tools, environment, store, disk).of(kind.vendor, kind.engine).toolchain;
    info.version = toolchain.version;
    info.archs = toolchain.archs;
    if (kind.engine == Engine::triton) {
      info.location.driver = toolchain.driver[0];
    } else {
      info.layout = layout_of(disk.real(info.location.driver));
    }
    if (info.kind == "cuda") {
      if (!cuda_homes_.insert(disk.real(toolchain.paths.resolve("cuda"))).second) {
        return false;
      }
      findings = check_cuda_toolkit(toolchain, environment, info);
    }
    const Arch arch = trial_arch(kind.vendor, toolchain.archs);
    info.trial_arch = arch.name;
    const Stopwatch clock;
    compile_trial(info.location, arch, tools, environment, scratch.path());
    info.trial_seconds = clock.seconds();
    info.state = State::works;
    return true;
  }

  /// How to switch to an installed toolchain of the same kind that `fits`, or `otherwise`.
  std::string switch_from(const ToolchainInfo& used,
                          const std::function<bool(const ToolchainInfo&)>& fits,
                          const std::string& otherwise) const {
    for (const auto& other : diagnosis_.toolchains) {
      if (other.kind == used.kind && other.state == State::works && fits(other)) {
        return fmt::format("pass --{} {}, which is {} {}", used.kind == "cuda" ? "nvcc" : "hipcc",
                           other.location.driver, other.title, other.version);
      }
    }
    return otherwise;
  }

  void check_archs(const ToolchainInfo& info) {
    const bool is_main = info.location.engine == Engine::driver;
    for (const auto& arch : diagnosis_.archs) {
      if (arch.vendor() != info.location.vendor || builds_for(info.archs, arch)) {
        continue;
      }
      diagnosis_.findings.push_back(
          {is_main ? Severity::error : Severity::warning, info.kind,
           fmt::format("{} {} cannot build for {}", info.title, info.version, arch.name),
           switch_from(
               info, [&](const ToolchainInfo& other) { return builds_for(other.archs, arch); },
               "install a release that knows it, or choose another --arch"),
           true});
    }
  }

  void check_driver(const ToolchainInfo& info) {
    const int driver = diagnosis_.cuda_driver;
    const int toolkit = driver_number(info.version);
    if (driver == 0 || toolkit <= driver) {
      return;
    }
    // Within a major release, machine code runs on older drivers, and PTX does not.
    const bool is_fatal = toolkit / 1000 > driver / 1000;
    const auto fits = [&](const ToolchainInfo& other) {
      const int number = driver_number(other.version);
      return is_fatal ? number / 1000 <= driver / 1000 : number <= driver;
    };
    diagnosis_.findings.push_back(
        {is_fatal && diagnosis_.has_gpu(Vendor::cuda) ? Severity::error : Severity::warning,
         "driver",
         fmt::format("the toolkit (CUDA {}) is newer than the driver (CUDA {}), so {}",
                     cuda_release(toolkit), cuda_release(driver),
                     is_fatal ? "nothing that it builds will load here"
                              : "its PTX will not load here, though its machine code will"),
         "update the driver, or " +
             switch_from(info, fits,
                         is_fatal ? fmt::format("install CUDA {}", cuda_release(driver))
                                  : "build for the GPU's own architecture")});
  }

  const DoctorOptions& options_;
  const Environment& environment_;
  Diagnosis& diagnosis_;
  const std::function<void(const ToolchainInfo&)>& done_;
  std::set<std::string> cuda_homes_;
};

}  // namespace

Strings part_names() {
  Strings parts;
  std::ranges::transform(kKinds, std::back_inserter(parts), &Kind::name);
  parts.emplace_back("machine");
  return parts;
}

void examine_toolchains(const DoctorOptions& options, const Environment& environment,
                        Diagnosis& diagnosis,
                        const std::function<void(const ToolchainInfo&)>& done) {
  Examiner examiner(options, environment, diagnosis, done);
  for (const auto& kind : kKinds) {
    examiner.examine(kind);
  }
  examiner.compare();
  if (options.parts.empty() && diagnosis.exit_status() != static_cast<int>(Fault::toolchain) &&
      std::ranges::count(diagnosis.toolchains, State::works, &ToolchainInfo::state) == 0) {
    diagnosis.findings.push_back({Severity::error, "toolchains", "there is no toolchain that works",
                                  "install the CUDA toolkit, ROCm or Triton", true});
  }
}

}  // namespace kjit::doctor
