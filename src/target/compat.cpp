#include "target/compat.hpp"

#include <fmt/format.h>

namespace kjit::target {
namespace {

struct Capability {
  explicit Capability(const Arch& arch) {
    auto digits = std::string_view(arch.name).substr(arch.name.find('_') + 1);
    if (digits.ends_with('a') || digits.ends_with('f')) {
      suffix = digits.back();
      digits.remove_suffix(1);
    }
    number = static_cast<int>(parse_number(digits).value_or(0));
  }

  /// Tegra parts share machine code with no other GPU.
  [[nodiscard]] bool is_tegra() const {
    return number == 53 || number == 62 || number == 72 || number == 87 || number == 101;
  }
  [[nodiscard]] std::string text() const { return fmt::format("{}.{}", number / 10, number % 10); }

  int number = 0;
  char suffix = 0;
};

std::string why_not_capability(const Arch& arch, const Capability& gpu) {
  const Capability code(arch);
  if (code.number == gpu.number) {
    return {};
  }
  const auto refuse = [&](const std::string& rule) {
    return fmt::format("{} {}, and the GPU is sm_{}", arch.name, rule, gpu.number);
  };
  if (code.suffix == 'a') {
    return refuse("runs only on compute capability " + code.text());
  }
  if (arch.is_ptx() && code.suffix == 0) {
    return code.number < gpu.number ? ""
                                    : refuse("needs at least compute capability " + code.text());
  }
  if (code.number / 10 != gpu.number / 10 || code.number > gpu.number) {
    return refuse(fmt::format("runs only on compute capability {} and later {}.x", code.text(),
                              code.number / 10));
  }
  return code.is_tegra() || gpu.is_tegra() ? refuse("does not pass between Tegra and other GPUs")
                                           : "";
}

/// Within a major version any driver loads machine code, but it compiles only the PTX it knows.
std::string why_not_driver(const Arch& code, int driver, std::string_view toolkit_version) {
  const auto parts = split(toolkit_version, ".");
  if (driver == 0 || parts.size() < 2) {
    return {};
  }
  const auto major = parse_number(parts[0]).value_or(0);
  const auto minor = parse_number(parts[1]).value_or(0);
  if (major * 1000 + (code.is_ptx() ? minor * 10 : 0) <= static_cast<std::uint64_t>(driver)) {
    return {};
  }
  return fmt::format("{} is {} from CUDA {}.{}, which is newer than the driver (CUDA {}.{})",
                     code.name, code.is_ptx() ? "PTX" : "code", major, minor, driver / 1000,
                     driver % 1000 / 10);
}

bool is_in_generic(std::string_view generic, std::string_view processor) {
  const auto number = processor.substr(3);
  return (generic == "gfx9-generic" &&
          is_one_of(number, {"900", "902", "904", "906", "909", "90c"})) ||
         (generic == "gfx9-4-generic" && is_one_of(number, {"942", "950"})) ||
         (generic == "gfx10-1-generic" && is_one_of(number, {"1010", "1011", "1012", "1013"})) ||
         (generic == "gfx10-3-generic" &&
          is_one_of(number, {"1030", "1031", "1032", "1033", "1034", "1035", "1036"})) ||
         (generic == "gfx11-generic" &&
          is_one_of(number, {"1100", "1101", "1102", "1103", "1150", "1151", "1152", "1153"})) ||
         (generic == "gfx12-generic" && is_one_of(number, {"1200", "1201"}));
}

std::string why_not_amd(const Arch& code, const Arch& gpu) {
  if (code.processor() != gpu.processor() && !is_in_generic(code.processor(), gpu.processor())) {
    return fmt::format("{} does not run on {}", code.name, gpu.name);
  }
  const auto needed = split(code.name, ":");
  for (std::size_t i = 1; i < needed.size(); ++i) {
    if (!has(split(gpu.name, ":"), needed[i])) {
      const bool is_stated = contains(gpu.name, needed[i].substr(0, needed[i].size() - 1));
      return fmt::format("{} needs {}, and the GPU is {}{}", code.name, needed[i], gpu.name,
                         is_stated ? "" : ", which does not state that mode");
    }
  }
  return {};
}

}  // namespace

std::string why_not(const Arch& code, const Gpu& gpu, std::string_view toolkit_version) {
  if (code.vendor() != gpu.arch.vendor()) {
    return fmt::format("{} does not run on {}", code.name, gpu.arch.name);
  }
  if (code.vendor() == Vendor::rocm) {
    return why_not_amd(code, gpu.arch);
  }
  std::string reason = why_not_capability(code, Capability(gpu.arch));
  return reason.empty() ? why_not_driver(code, gpu.driver, toolkit_version) : reason;
}

int merit(const Arch& code) {
  if (code.vendor() == Vendor::rocm) {
    return (contains(code.name, "generic") ? 0 : 4) +
           static_cast<int>(std::ranges::count(code.name, ':'));
  }
  const Capability capability(code);
  const int specific = capability.suffix == 'a' ? 2 : capability.suffix == 'f' ? 1 : 0;
  return (code.is_ptx() ? 0 : 10000) + 4 * capability.number + specific;
}

std::optional<Arch> best_for(const Archs& codes, const Gpu& gpu, std::string_view toolkit_version) {
  std::optional<Arch> best;
  for (const auto& code : codes) {
    if (why_not(code, gpu, toolkit_version).empty() && (!best || merit(code) > merit(*best))) {
      best = code;
    }
  }
  return best;
}

}  // namespace kjit::target
