#include "runtime/places.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "runtime/sync.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/glob.hpp"
#include "util/path.hpp"

namespace kjit::runtime {
namespace {

/// The one attempt to open a vendor's driver.
struct Opened {
  std::unique_ptr<Driver> driver;
  std::string error;
  bool is_uniform = true;
};

std::array<std::atomic<const Opened*>, 2> vendors;

const Opened& opened(Vendor vendor) {
  auto& slot = vendors[static_cast<std::size_t>(vendor)];
  if (const Opened* known = slot.load(std::memory_order_acquire)) {
    return *known;
  }
  const std::scoped_lock lock(sync().slow);
  if (slot == nullptr) {
    auto attempt = std::make_unique<Opened>();
    try {
      attempt->driver = vendor == Vendor::cuda ? open_cuda() : open_hip();
      const auto& devices = attempt->driver->devices();
      attempt->is_uniform = std::ranges::all_of(
          devices, [&](const Device& device) { return device.gpu.arch == devices[0].gpu.arch; });
    } catch (const Error& error) {
      attempt->error = error.what();
    }
    slot = attempt.release();
  }
  return *slot;
}

std::string own_directory() {
  Dl_info about{};
  dladdr(&vendors, &about);
  return path::parent(real_path(about.dli_fname == nullptr ? "" : about.dli_fname));
}

}  // namespace

Driver& driver_of(Vendor vendor) {
  const Opened& attempt = opened(vendor);
  if (!attempt.driver) {
    throw Error(Fault::toolchain, attempt.error);
  }
  return *attempt.driver;
}

const target::Gpu* current_gpu(std::string* why) {
  for (const Vendor vendor : {Vendor::cuda, Vendor::rocm}) {
    const Opened& attempt = opened(vendor);
    if (Driver* driver = attempt.driver.get()) {
      const int device = attempt.is_uniform ? 0 : driver->current_device();
      return &driver->devices().at(static_cast<std::size_t>(device)).gpu;
    }
    if (why != nullptr) {
      *why += (why->empty() ? "" : ", and ") + attempt.error;
    }
  }
  return nullptr;
}

Strings site_directories(const Environment& environment) {
  Strings sites = environment.paths("PYTHONPATH");
  for (auto at = own_directory(); at != path::parent(at); at = path::parent(at)) {
    if (is_one_of(path::name(at), {"site-packages", "dist-packages"})) {
      add_once(sites, at);
    }
  }
  const std::string& home = environment.get("HOME");
  for (const auto& prefix : {environment.get("VIRTUAL_ENV"), environment.get("CONDA_PREFIX"),
                             path::parent(path::parent(real_path("/proc/self/exe"))),
                             home.empty() ? home : home + "/.local"}) {
    const std::string lib = path::join(prefix, "lib");
    for (const auto& name : prefix.empty() ? Strings{} : list_directory(lib)) {
      if (name.starts_with("python3")) {
        add_once(sites, real_path(path::join(lib, name + "/site-packages")));
      }
    }
  }
  return sites;
}

Strings installed_wheels(const Strings& sites) {
  Strings directories;
  for (const auto& site : sites) {
    const std::string root = path::join(path::absolute(site), "kjit_aot");
    for (const auto& name : list_directory(root)) {
      if (access(path::join(root, name + "/index.json").c_str(), F_OK) == 0) {
        add_once(directories, path::join(root, name));
      }
    }
  }
  return directories;
}

std::string find_executable(const Environment& environment) {
  Strings directories{path::join(path::parent(own_directory()), "bin")};
  append(directories, environment.paths("PATH"));
  Disk disk;
  return find_program("kjit", directories, disk);
}

}  // namespace kjit::runtime
