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

const char* name_of(Severity severity) { return severity == Severity::error ? "error" : "warning"; }

const char* name_of(State state) {
  constexpr std::array kNames{"works", "broken", "absent"};
  return kNames[static_cast<std::size_t>(state)];
}

Strings real_archs(const ToolchainInfo& info) {
  Archs archs;
  for (const auto& name : info.archs) {
    if (!Arch{name}.is_ptx() && !name.ends_with("-generic")) {
      archs.push_back({name});
    }
  }
  return target::names_of(target::in_order(archs));
}

Json toolchain_row(const ToolchainInfo& info) {
  Json row{{"kind", info.kind}, {"state", name_of(info.state)}, {"used", info.used}};
  for (const auto& [name, value] : {std::pair{"path", info.location.driver},
                                    {"origin", info.location.origin},
                                    {"version", info.version},
                                    {"layout", info.layout},
                                    {"reason", info.reason}}) {
    if (!value.empty()) {
      row[name] = value;
    }
  }
  if (!info.host.empty()) {
    row["host"] = {
        {"path", info.host}, {"version", info.host_version}, {"origin", info.host_origin}};
  }
  row["archs"] = real_archs(info);
  if (info.state == State::works) {
    row["trial"] = {{"arch", info.trial_arch}, {"seconds", info.trial_seconds}};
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
      const Fault fault = finding.in_toolchain ? Fault::toolchain : Fault::failed;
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

std::string format_toolchain(const ToolchainInfo& info) {
  if (info.state == State::absent) {
    return fmt::format("\n{}: none\n  {}\n", info.title, info.reason);
  }
  std::string text = fmt::format(
      "\n{}{}{}: {}\n  {}  (from {}{})\n", info.title, info.version.empty() ? "" : " ",
      info.version, info.used ? "used" : "not used", info.location.driver, info.location.origin,
      info.layout.empty() ? "" : fmt::format("; {} layout", info.layout));
  if (!info.host.empty()) {
    text += fmt::format("  host compiler {}  ({}; {})\n", info.host, info.host_version,
                        info.host_origin);
  }
  if (const Strings archs = real_archs(info); !archs.empty()) {
    text += fmt::format("  knows {}, from {} to {}\n", plural(archs.size(), "architecture"),
                        archs.front(), archs.back());
  }
  return text + (info.state == State::works
                     ? fmt::format("  works: built a kernel for {} in {}\n", info.trial_arch,
                                   format_duration(info.trial_seconds))
                     : fmt::format("  does not work: {}\n", info.reason));
}

std::string format_findings(const Diagnosis& diagnosis) {
  const Findings& findings = diagnosis.findings;
  std::string text = "\n";
  for (const auto severity : {Severity::error, Severity::warning}) {
    for (const auto& finding : findings) {
      if (finding.severity == severity) {
        text += fmt::format("{} ({}): {}\n", name_of(severity), finding.topic, finding.problem);
        text += finding.remedy.empty() ? "" : fmt::format("  remedy: {}\n", finding.remedy);
      }
    }
  }
  const auto errors =
      static_cast<std::size_t>(std::ranges::count(findings, Severity::error, &Finding::severity));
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
    json["findings"].push_back({{"severity", name_of(finding.severity)},
                                {"topic", finding.topic},
                                {"problem", finding.problem},
                                {"remedy", finding.remedy}});
  }
  auto& toolchains = json["toolchains"];
  std::ranges::transform(diagnosis.toolchains, std::back_inserter(toolchains), toolchain_row);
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
