#include "target/devices.hpp"

#include <fmt/format.h>

#include <array>

#include "util/file.hpp"
#include "util/library.hpp"

namespace kjit::target {
namespace {

void add_nvidia_gpus(Devices& devices) {
  const Library driver("libcuda.so.1");
  const auto init = driver.find<int(unsigned)>("cuInit");
  const auto get = driver.find<int(int*, int)>("cuDeviceGet");
  const auto attribute = driver.find<int(int*, int, int)>("cuDeviceGetAttribute");
  const auto get_name = driver.find<int(char*, int, int)>("cuDeviceGetName");
  const auto name_error = driver.find<int(int, const char**)>("cuGetErrorName");
  if (init == nullptr || get == nullptr || attribute == nullptr) {
    return;
  }
  if (const int status = init(0); status != 0) {
    const char* name = nullptr;
    const bool is_named = name_error != nullptr && name_error(status, &name) == 0;
    devices.cuda_failure = is_named ? name : fmt::format("error {}", status);
    return;
  }
  constexpr int kCapabilityMajor = 75;
  constexpr int kCapabilityMinor = 76;
  for (int ordinal = 0, device = 0; get(&device, ordinal) == 0; ++ordinal) {
    int major = 0;
    int minor = 0;
    std::array<char, 256> name{};
    if (get_name != nullptr) {
      get_name(name.data(), static_cast<int>(name.size()) - 1, device);
    }
    if (attribute(&major, kCapabilityMajor, device) == 0 &&
        attribute(&minor, kCapabilityMinor, device) == 0) {
      devices.found.push_back({{fmt::format("sm_{}{}", major, minor)}, name.data()});
    }
  }
}

void add_amd_gpus(Devices& devices) {
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes";
  for (const auto& node : list_directory(nodes)) {
    const auto properties =
        try_read_file(fmt::format("{}/{}/properties", nodes, node)).value_or("");
    // Two decimal digits each for the minor version and the stepping; 0 for a CPU.
    if (const auto version =
            parse_number(line_after(properties, "gfx_target_version")).value_or(0)) {
      devices.found.push_back(
          {{fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100)}});
    }
  }
}

}  // namespace

Devices find_devices() {
  Devices devices;
  add_nvidia_gpus(devices);
  add_amd_gpus(devices);
  return devices;
}

}  // namespace kjit::target
