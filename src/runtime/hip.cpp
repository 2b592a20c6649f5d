// The declarations here repeat hip_runtime_api.h of ROCm 6 and later, which the tests' stand-in
// runtime is compiled against.
#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "runtime/driver.hpp"
#include "runtime/dynamic.hpp"

namespace kjit::runtime {
namespace {

enum HipAttribute : int { kHipMaxThreads = 0, kHipSharedBytes = 1 };

/// hipDeviceProp_tR0600, whose layout its name fixes.
struct Properties {
  std::array<char, 296> before;
  std::size_t shared_bytes_per_block;
  std::array<char, 16> between;
  int max_threads_per_block;
  std::array<char, 836> more;
  std::array<char, 256> arch_name;
  std::array<char, 56> after;
};
static_assert(sizeof(Properties) == 1472);

class Hip final : public Driver {
 public:
  explicit Hip(Library library) : library_(library) {
    int count = 0;
    call(device_count_, &count);
    for (int device = 0; device < count; ++device) {
      Properties properties{};
      call(properties_, &properties, device);
      devices_.push_back({{target::parse_arch(properties.arch_name.data()).front()},
                          static_cast<std::uint32_t>(properties.shared_bytes_per_block),
                          static_cast<std::uint32_t>(properties.max_threads_per_block)});
    }
    if (count == 0) {
      throw Error(Fault::toolchain, "the HIP runtime finds no GPU");
    }
  }

  int current_device() override {
    int device = 0;
    call(get_device_, &device);
    return device;
  }

  std::uint64_t current_id() override { return static_cast<std::uint64_t>(current_device()); }
  Context current() override { return {current_id(), nullptr, current_device()}; }

  int enter(int device) override {
    const int before = current_device();
    if (before == device) {
      return -1;
    }
    call(set_device_, device);
    return before;
  }

  void leave(int token) noexcept override { set_device_(token); }

  void* load(const std::string& code) override {
    const RelaxedCapture relaxed(exchange_capture_mode_);
    void* module = nullptr;
    call(load_, &module, code.data());
    return module;
  }

  void unload(const Context& /*context*/, void* code) noexcept override {
    const RelaxedCapture relaxed(exchange_capture_mode_);
    unload_(code);
  }

  Function function(void* code, const std::string& symbol) override {
    void* handle = nullptr;
    call(get_function_, &handle, code, symbol.c_str());
    const auto ask = [&](HipAttribute attribute) {
      int value = 0;
      call(get_attribute_, &value, attribute, handle);
      return static_cast<std::uint32_t>(value);
    };
    // A kernel may have all of the LDS without asking.
    return {handle, ask(kHipMaxThreads), ask(kHipSharedBytes), UINT32_MAX};
  }

  void allow_shared_bytes(void* /*function*/, std::uint32_t /*bytes*/) override {}
  void allow_large_clusters(void* /*function*/) override {}

  void launch(void* function, const kjit_launch_config& config, void* const* args) override {
    const auto& [x, y, z] = config.grid;
    const auto& [block_x, block_y, block_z] = config.block;
    for (int i = 0; i < 3; ++i) {
      if (std::uint64_t{config.grid[i]} * config.block[i] > UINT32_MAX) {
        throw Error(Fault::usage, "HIP launches fewer than 2^32 threads along each dimension");
      }
    }
    if ((config.flags & KJIT_LAUNCH_COOPERATIVE) != 0) {
      call(launch_cooperative_, function, x, y, z, block_x, block_y, block_z, config.shared_bytes,
           config.stream, args);
    } else {
      call(launch_, function, x, y, z, block_x, block_y, block_z, config.shared_bytes,
           config.stream, args, nullptr);
    }
  }

  bool is_capturing(void* stream) override {
    int status = 0;
    return is_capturing_(stream, &status) == 0 && status != 0;
  }

  void* allocate(std::size_t bytes, void* stream) override {
    void* memory = nullptr;
    call(allocate_, &memory, bytes, stream);
    return memory;
  }

  void deallocate(void* memory, void* stream) noexcept override { deallocate_(memory, stream); }

 private:
  template <class Signature, class... Args>
  void call(const Import<Signature>& function, Args... args) const {
    if (const int result = function(args...)) {
      throw Error(Fault::failed,
                  fmt::format("{} gave {} ({})", function.name(), error_name_(result), result));
    }
  }

  Library library_;

  Import<const char*(int)> error_name_{library_, "hipGetErrorName"};
  Import<int(int*)> device_count_{library_, "hipGetDeviceCount"};
  Import<int(Properties*, int)> properties_{library_, "hipGetDevicePropertiesR0600"};
  Import<int(int*)> get_device_{library_, "hipGetDevice"};
  Import<int(int)> set_device_{library_, "hipSetDevice"};
  Import<int(void**, const void*)> load_{library_, "hipModuleLoadData"};
  Import<int(void*)> unload_{library_, "hipModuleUnload"};
  Import<int(void**, void*, const char*)> get_function_{library_, "hipModuleGetFunction"};
  Import<int(int*, int, void*)> get_attribute_{library_, "hipFuncGetAttribute"};
  Import<int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
             void* const*, void**)>
      launch_{library_, "hipModuleLaunchKernel"};
  Import<int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
             void* const*)>
      launch_cooperative_{library_, "hipModuleLaunchCooperativeKernel"};
  Import<int(void*, int*)> is_capturing_{library_, "hipStreamIsCapturing"};
  Import<int(int*)> exchange_capture_mode_{library_, "hipThreadExchangeStreamCaptureMode"};
  Import<int(void**, std::size_t, void*)> allocate_{library_, "hipMallocAsync"};
  Import<int(void*, void*)> deallocate_{library_, "hipFreeAsync"};
};

}  // namespace

/// Streams and memory belong to one copy of the runtime, so one that is loaded comes first.
std::unique_ptr<Driver> open_hip() {
  const char* root = std::getenv("ROCM_PATH");
  root = root == nullptr ? std::getenv("ROCM_HOME") : root;
  const std::string lib = std::string(root == nullptr ? "/opt/rocm" : root) + "/lib/";
  using Way = std::pair<std::string, int>;
  for (const auto& [directory, mode] : {Way("", RTLD_NOLOAD), Way("", 0), Way(lib, 0)}) {
    for (const char* name : {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"}) {
      if (const Library library{directory + name, RTLD_LAZY | mode}) {
        return std::make_unique<Hip>(library);
      }
    }
  }
  throw Error(Fault::toolchain, "there is no HIP runtime (libamdhip64.so)");
}

}  // namespace kjit::runtime
