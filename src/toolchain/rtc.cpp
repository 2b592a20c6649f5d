#include "toolchain/rtc.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/path.hpp"

namespace kjit {
namespace {

constexpr std::string_view kStandInText =
#include "rtc_headers.inc"
    ;

/// A line "//== VENDORS NAME..." starts the text of those headers, in which @NAME@ is each's name.
std::map<std::string, std::string> read_stand_ins(Vendor vendor) {
  std::map<std::string, std::string> headers;
  std::vector<std::string_view> heading;
  for (const auto line : lines(kStandInText)) {
    if (line.starts_with("//== ")) {
      heading = split(line.substr(5), " ");
      continue;
    }
    for (std::size_t i = 1; i < heading.size() && contains(heading[0], to_string(vendor)); ++i) {
      headers.try_emplace(std::string(heading[i]), "#pragma once\n").first->second +=
          replace_all(line, "@NAME@", heading[i]) + "\n";
    }
  }
  return headers;
}

/// NVRTC always optimises, has no host side, and allows what nvcc's "experimental" options do.
bool means_nothing_to_nvrtc(std::string_view flag) {
  const auto option = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  return (flag.size() == 3 && flag.starts_with("-O")) || flag.starts_with("-Xcompiler=") ||
         option.starts_with("expt-") || option.starts_with("threads=") ||
         is_one_of(option, {"g", "extended-lambda", "forward-unknown-to-host-compiler",
                            "Wno-deprecated-gpu-targets"});
}

/// NVRTC has one list of include directories, and takes an option with its value as one word.
Strings nvrtc_flags(const Strings& flags) {
  constexpr std::string_view kQuoted = "-Xcompiler=-iquote";
  Strings options;
  Strings system;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    const bool has_value = i + 1 < flags.size();
    if (flag.starts_with(kQuoted)) {
      options.push_back("-I" + flag.substr(kQuoted.size()));
    } else if (flag == "-isystem" && has_value) {
      system.push_back("-I" + flags[++i]);
    } else if (has_value && (is_one_of(flag, {"-include", "-Xptxas", "--ptxas-options"}) ||
                             (flag.starts_with('-') && !flags[i + 1].starts_with('-')))) {
      options.push_back(flag + "=" + flags[i + 1]);
      ++i;
    } else if (!means_nothing_to_nvrtc(flag)) {
      options.push_back(flag);
    }
  }
  std::erase_if(options, means_nothing_to_nvrtc);
  append(options, system);
  return options;
}

}  // namespace

const std::map<std::string, std::string>& stand_in_headers(Vendor vendor) {
  static const auto cuda = read_stand_ins(Vendor::cuda);
  static const auto rocm = read_stand_ins(Vendor::rocm);
  return vendor == Vendor::cuda ? cuda : rocm;
}

Strings rtc_options(const Toolchain& toolchain, const Unit& unit) {
  const bool is_nvrtc = toolchain.vendor == Vendor::cuda;
  Strings options;
  if (is_nvrtc) {
    options = {"-arch=" + unit.archs[0].name, "-default-device", "-device-int128",
               fmt::format("-include={}/kjit_prelude.h", kStandIns)};
    // NVRTC's own cache would load the driver, and hide which headers a compile needs.
    if (has(toolchain.features, "-no-cache")) {
      options.emplace_back("-no-cache");
    }
    if (has(toolchain.features, "-frandom-seed=1")) {
      options.push_back(fmt::format("-frandom-seed={}", unit.id.low >> 33));
    }
    append(options, nvrtc_flags(unit.flags));
  } else {
    // The system's C++ headers clash with hipRTC's built-in one.
    options = {"--offload-arch=" + unit.archs[0].name, "-fuse-cuid=none", "-nostdinc", "-iquote."};
    append(options, unit.flags);
  }
  Strings directories{std::string(kStandIns)};
  append(directories, toolchain.include_dirs);
  for (const auto& directory : directories) {
    options.push_back((is_nvrtc ? "-I" : "-isystem") + directory);
  }
  return options;
}

std::shared_ptr<RtcWorker> prepare_rtc(const Toolchain& toolchain, Workspace& workspace) {
  for (const auto& [name, text] : stand_in_headers(toolchain.vendor)) {
    workspace.write(path::join(kStandIns, name), text);
  }
  return RtcWorker::shared(toolchain.vendor, toolchain.roots.resolve(toolchain.driver[0]),
                           hash_value(toolchain.gpu_files), workspace.settings());
}

Strings Rtc::debug_flags(bool debug) const {
  return backend_for(vendor_, Engine::driver).debug_flags(debug);
}

Strings Rtc::command(const Toolchain& toolchain, const Unit& unit) const {
  Toolchain driven = toolchain;
  driven.driver = {vendor_ == Vendor::cuda ? "nvcc" : "hipcc"};
  return backend_for(vendor_, Engine::driver).command(driven, unit);
}

std::string Rtc::objection(const Toolchain& toolchain, const Unit& unit,
                           Workspace& workspace) const {
  const Strings flags = vendor_ == Vendor::cuda ? nvrtc_flags(unit.flags) : unit.flags;
  if (!contains(unit.archs[0].name, ":") && std::ranges::all_of(flags, [](const auto& flag) {
        return flag.starts_with("-I") || flag.starts_with("-include=") ||
               is_one_of(flag, {"-std=c++17", "-std=c++20", "-O3"});
      })) {
    return {};
  }
  // Forced includes are the compile's to find fault with.
  Unit bare = unit;
  for (auto flag = bare.flags.begin(); flag != bare.flags.end();) {
    flag = *flag == "-include" ? bare.flags.erase(flag, flag + 2) : flag + 1;
  }
  try {
    const RtcResult result = prepare_rtc(toolchain, workspace)
                                 ->run({"unit.cu", "\n", rtc_options(toolchain, bare)}, workspace);
    return result.compiled ? "" : first_error(result.log);
  } catch (const Error& error) {
    if (error.fault() != Fault::failed) {
      throw;
    }
    return error.what();
  }
}

std::string Rtc::link(const Toolchain& /*toolchain*/, const Link& /*link*/,
                      const Strings& /*objects*/, Workspace& /*workspace*/) const {
  throw Error(Fault::usage, title_of(vendor_, Engine::rtc) + " does not link", "leave out 'rtc'");
}

const Backend& rtc_backend(Vendor vendor) {
  static const Rtc nvrtc(Vendor::cuda);
  static const Rtc hiprtc(Vendor::rocm);
  return vendor == Vendor::cuda ? nvrtc : hiprtc;
}

}  // namespace kjit
