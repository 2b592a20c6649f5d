// A diagnosis as text and as JSON.
#include "doctor/doctor.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "util/error.hpp"
#include "util/quantity.hpp"

namespace kjit::doctor {
namespace {

using Json = nlohmann::ordered_json;

const char* word_for(Severity severity) {
  return severity == Severity::error ? "error" : "warning";
}

const char* word_for(Examined::State state) {
  constexpr std::array kWords{"works", "broken", "absent"};
  return kWords[static_cast<std::size_t>(state)];
}

Strings real_archs(const Examined& examined) {
  Archs archs;
  for (const auto& name : examined.archs) {
    if (!Arch{name}.is_ptx() && !name.ends_with("-generic")) {
      archs.push_back({name});
    }
  }
  return target::names_of(target::in_order(archs));
}

Json toolchain_row(const Examined& examined) {
  Json row{{"kind", examined.kind}, {"state", word_for(examined.state)}, {"used", examined.used}};
  for (const auto& [name, value] : {std::pair{"path", examined.location.driver},
                                    {"origin", examined.location.origin},
                                    {"version", examined.version},
                                    {"layout", examined.layout},
                                    {"reason", examined.reason}}) {
    if (!value.empty()) {
      row[name] = value;
    }
  }
  if (!examined.host.empty()) {
    row["host"] = {{"path", examined.host},
                   {"version", examined.host_version},
                   {"origin", examined.host_origin}};
  }
  row["archs"] = real_archs(examined);
  if (examined.state == Examined::State::works) {
    row["trial"] = {{"arch", examined.trial_arch}, {"seconds", examined.trial_seconds}};
  }
  return row;
}

}  // namespace

std::string cuda_release(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

int Diagnosis::exit_status() const {
  int status = 0;
  for (const auto& finding : findings) {
    if (finding.severity == Severity::error) {
      const Fault fault = finding.is_toolchains ? Fault::toolchain : Fault::failed;
      status = std::max(status, static_cast<int>(fault));
    }
  }
  return status;
}

bool Diagnosis::has_gpu(Vendor vendor) const {
  return std::ranges::any_of(devices.found,
                             [&](const auto& gpu) { return gpu.arch.vendor() == vendor; });
}

std::string format_machine(const Diagnosis& diagnosis) {
  std::string text = "Drivers and GPUs\n";
  text += diagnosis.cuda_driver == 0
              ? "  NVIDIA: no driver\n"
              : fmt::format("  NVIDIA: driver {}{}for CUDA {}\n", diagnosis.nvidia_module,
                            diagnosis.nvidia_module.empty() ? "" : ", ",
                            cuda_release(diagnosis.cuda_driver));
  text += diagnosis.amdgpu_module.empty()
              ? "  AMD: no driver\n"
              : fmt::format("  AMD: driver amdgpu, {}\n", diagnosis.amdgpu_module);
  for (const auto& device : diagnosis.devices.found) {
    text += fmt::format("  GPU: {}{}{}\n", device.arch.name, device.name.empty() ? "" : ", ",
                        device.name);
  }
  if (diagnosis.devices.found.empty()) {
    text += "  no GPU, which building does not need\n";
  }
  text += "\nSettings\n";
  std::size_t width = 0;
  for (const auto& setting : diagnosis.settings) {
    width = std::max(width, setting.name.size());
  }
  for (const auto& setting : diagnosis.settings) {
    text += fmt::format("  {:<{}}  {}  ({})\n", setting.name, width, setting.value, setting.source);
  }
  return text;
}

std::string format_examined(const Examined& examined) {
  if (examined.state == Examined::State::absent) {
    return fmt::format("\n{}: none\n  {}\n", examined.title, examined.reason);
  }
  std::string text = fmt::format(
      "\n{}{}{}: {}\n  {}  (from {}{})\n", examined.title, examined.version.empty() ? "" : " ",
      examined.version, examined.used ? "used" : "not used", examined.location.driver,
      examined.location.origin,
      examined.layout.empty() ? "" : fmt::format("; {} layout", examined.layout));
  if (!examined.host.empty()) {
    text += fmt::format("  host compiler {}  ({}; {})\n", examined.host, examined.host_version,
                        examined.host_origin);
  }
  if (const Strings archs = real_archs(examined); !archs.empty()) {
    text += fmt::format("  knows {}, from {} to {}\n", plural(archs.size(), "architecture"),
                        archs.front(), archs.back());
  }
  return text + (examined.state == Examined::State::works
                     ? fmt::format("  works: built a kernel for {} in {}\n", examined.trial_arch,
                                   format_duration(examined.trial_seconds))
                     : fmt::format("  does not work: {}\n", examined.reason));
}

std::string format_findings(const Diagnosis& diagnosis) {
  const Complaints& findings = diagnosis.findings;
  std::string text = "\n";
  for (const auto severity : {Severity::error, Severity::warning}) {
    for (const auto& finding : findings) {
      if (finding.severity == severity) {
        text += fmt::format("{} ({}): {}\n", word_for(severity), finding.topic, finding.problem);
        text += finding.remedy.empty() ? "" : fmt::format("  remedy: {}\n", finding.remedy);
      }
    }
  }
  const auto errors =
      static_cast<std::size_t>(std::ranges::count(findings, Severity::error, &Complaint::severity));
  return text + (findings.empty() ? "No problems found.\n"
                                  : fmt::format("\n{}, {}\n", plural(errors, "error"),
                                                plural(findings.size() - errors, "warning")));
}

std::string format_json(const Diagnosis& diagnosis) {
  Json json{{"version", 1}, {"ok", diagnosis.exit_status() == 0}};
  for (const char* list : {"findings", "toolchains", "drivers", "gpus", "settings"}) {
    json[list] = Json::array();
  }
  for (const auto& finding : diagnosis.findings) {
    json["findings"].push_back({{"severity", word_for(finding.severity)},
                                {"topic", finding.topic},
                                {"problem", finding.problem},
                                {"remedy", finding.remedy}});
  }
  for (const auto& examined : diagnosis.toolchains) {
    json["toolchains"].push_back(toolchain_row(examined));
  }
  if (diagnosis.cuda_driver != 0) {
    json["drivers"].push_back({{"vendor", "cuda"},
                               {"module", diagnosis.nvidia_module},
                               {"cuda", cuda_release(diagnosis.cuda_driver)}});
  }
  if (!diagnosis.amdgpu_module.empty()) {
    json["drivers"].push_back({{"vendor", "rocm"}, {"module", diagnosis.amdgpu_module}});
  }
  for (const auto& device : diagnosis.devices.found) {
    json["gpus"].push_back({{"arch", device.arch.name}, {"name", device.name}});
  }
  for (const auto& setting : diagnosis.settings) {
    json["settings"].push_back(
        {{"name", setting.name}, {"value", setting.value}, {"source", setting.source}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace kjit::doctor
