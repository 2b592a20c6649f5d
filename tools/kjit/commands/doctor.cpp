#include "doctor/doctor.hpp"

#include "common.hpp"
#include "util/log.hpp"

namespace kjit {
namespace {

int doctor_command(const CommonOptions& common, doctor::Consultation asked,
                   const Environment& environment) {
  for (auto& part : asked.parts) {
    part = lower(part);
    if (!has(doctor::doctor_parts(), part)) {
      throw Error(Fault::usage, fmt::format("there is no part '{}'", part),
                  "choose from " + join(doctor::doctor_parts(), ", "));
    }
  }
  asked.archs = common.archs;
  asked.out = common.out;
  asked.cache_dir = common.cache_dir;
  asked.cache_layers = common.cache_layers;
  // The report says all that the log would, piece by piece.
  if (log::shows(log::Level::info) && !log::shows(log::Level::debug)) {
    log::start(log::Level::warning, log::on_terminal(), environment.get("NO_COLOR").empty());
  }
  const auto show = [&](const std::string& text) { print_result(common.json ? "" : text); };

  doctor::Diagnosis diagnosis;
  doctor::examine_devices(diagnosis);
  doctor::examine_settings(asked, environment, diagnosis);
  doctor::examine_places(asked, environment, diagnosis);
  show(doctor::format_machine(diagnosis));
  doctor::examine_toolchains(asked, environment, diagnosis, [&](const doctor::Examined& examined) {
    show(doctor::format_examined(examined));
  });
  print_result(common.json ? doctor::format_json(diagnosis) : doctor::format_findings(diagnosis));
  return diagnosis.exit_status();
}

Subcommand describe_doctor() {
  const auto asked = std::make_shared<doctor::Consultation>();
  return {"doctor",
          "Check the toolchains, drivers, settings and cache, and say what to mend",
          {"kjit doctor", "kjit doctor --arch sm_100a",
           "kjit doctor cuda --nvcc /usr/local/cuda-12.9/bin/nvcc --json"},
          {{"PART", "", "Only cuda, nvrtc, hip, hiprtc or triton; machine compiles nothing",
            &asked->parts},
           {"--nvcc", "PATH", "The CUDA compiler", &asked->tools.nvcc},
           {"--hipcc", "PATH", "The HIP compiler: hipcc or clang++", &asked->tools.hipcc},
           {"--python", "PATH", "The Python for Triton", &asked->tools.python}},
          run_with(asked, doctor_command)};
}

const Registration doctor_registration(47, describe_doctor);

}  // namespace
}  // namespace kjit
