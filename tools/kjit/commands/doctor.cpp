#include "doctor/doctor.hpp"

#include "common.hpp"
#include "util/log.hpp"

namespace kjit {
namespace {

int doctor_command(const CommonOptions& common, doctor::DoctorOptions options,
                   const Environment& environment) {
  for (auto& part : options.parts) {
    part = lower(part);
    if (!has(doctor::part_names(), part)) {
      throw Error(Fault::usage, fmt::format("there is no part '{}'", part),
                  "choose from " + join(doctor::part_names(), ", "));
    }
  }
  options.archs = common.archs;
  options.out = common.out;
  options.cache_dir = common.cache_dir;
  options.cache_layers = common.cache_layers;
  // Info messages are hidden, since the report covers the same ground.
  if (log::shows(log::Level::info) && !log::shows(log::Level::debug)) {
    log::start(log::Level::warning, log::on_terminal(), environment.get("NO_COLOR").empty());
  }
  const auto show = [&](const std::string& text) { print_result(common.json ? "" : text); };

  doctor::Diagnosis diagnosis;
  doctor::examine_devices(diagnosis);
  doctor::examine_settings(options, environment, diagnosis);
  doctor::examine_directories(options, environment, diagnosis);
  show(doctor::format_machine(diagnosis));
  doctor::examine_toolchains(
      options, environment, diagnosis,
      [&](const doctor::ToolchainInfo& info) { show(doctor::format_toolchain(info)); });
  print_result(common.json ? doctor::format_json(diagnosis) : doctor::format_findings(diagnosis));
  return diagnosis.exit_status();
}

Subcommand describe_doctor() {
  const auto options = std::make_shared<doctor::DoctorOptions>();
  return {"doctor",
          "Check the toolchains, drivers, settings and cache, and say what to mend",
          {"kjit doctor", "kjit doctor --arch sm_100a",
           "kjit doctor cuda --nvcc /usr/local/cuda-12.9/bin/nvcc --json"},
          {{"PART", "", "Only cuda, nvrtc, hip, hiprtc or triton; machine compiles nothing",
            &options->parts},
           {"--nvcc", "PATH", "The CUDA compiler", &options->tools.nvcc},
           {"--hipcc", "PATH", "The HIP compiler: hipcc or clang++", &options->tools.hipcc},
           {"--python", "PATH", "The Python for Triton", &options->tools.python}},
          run_with(options, doctor_command)};
}

const Registration doctor_registration(47, describe_doctor);

}  // namespace
}  // namespace kjit
