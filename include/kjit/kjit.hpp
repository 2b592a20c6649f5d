// Owning C++17 types over kjit.h. Failures are thrown as kjit::Exception.
#pragma once

#include <charconv>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kjit/kjit.h"

namespace kjit {
inline namespace v1 {

class Exception : public std::runtime_error {
 public:
  explicit Exception(kjit_status status) : runtime_error(kjit_last_error()), status_(status) {}
  [[nodiscard]] kjit_status status() const { return status_; }

 private:
  kjit_status status_;
};

inline void check(kjit_status status) {
  if (status != KJIT_OK) {
    throw Exception(status);
  }
}

/// A parameter of a spec: a number, a boolean or a string.
class Param {
 public:
  template <class T>
  Param(std::string_view name, const T& value) {
    quote(name);
    json_ += ':';
    if constexpr (std::is_same_v<T, bool>) {
      json_ += value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      json_ += std::to_string(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      char digits[64];
      json_.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
    } else {
      quote(value);
    }
  }
  [[nodiscard]] const std::string& json() const { return json_; }

 private:
  void quote(std::string_view text) {
    json_ += '"';
    for (const char c : text) {
      if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20) {
        json_ += {'\\', 'u', '0', '0', "0123456789abcdef"[c >> 4], "0123456789abcdef"[c & 15]};
      } else {
        json_ += c;
      }
    }
    json_ += '"';
  }

  std::string json_;
};

/// What to load. One that is kept makes repeated lookups cheapest.
class Request {
 public:
  explicit Request(std::string name = {}, std::initializer_list<Param> params = {})
      : name_(std::move(name)) {
    for (const auto& param : params) {
      (params_ += params_.empty() ? '{' : ',') += param.json();
    }
    params_ += params_.empty() ? "" : "}";
  }

  Request& params(std::string json) { return set(params_, std::move(json)); }
  Request& manifest(std::string path) { return set(manifest_, std::move(path)); }
  Request& spec(std::string json) { return set(spec_, std::move(json)); }
  Request& source(std::string text) { return set(source_, std::move(text)); }
  Request& headers(std::string json) { return set(headers_, std::move(json)); }
  Request& arch(std::string name) { return set(arch_, std::move(name)); }
  Request& no_jit() {
    flags_ |= KJIT_NO_JIT;
    return *this;
  }

  /// Points into this object.
  [[nodiscard]] kjit_request get(uint64_t flags = 0) const {
    return {sizeof(kjit_request), name_.c_str(), params_.c_str(),
            manifest_.c_str(),    spec_.c_str(), source_.c_str(),
            headers_.c_str(),     arch_.c_str(), flags_ | flags};
  }

 private:
  Request& set(std::string& field, std::string value) {
    field = std::move(value);
    return *this;
  }

  std::string name_, params_, manifest_, spec_, source_, headers_, arch_;
  uint64_t flags_ = 0;
};

struct Dim {
  Dim(uint32_t x_size = 0, uint32_t y_size = 1, uint32_t z_size = 1)
      : x(x_size), y(y_size), z(z_size) {}
  uint32_t x, y, z;
};

class Launch {
 public:
  /// A Triton kernel needs no block.
  Launch(Dim grid, Dim block = {0, 0, 0}) {
    config_.size = sizeof config_;
    set(config_.grid, grid.y == 0 || grid.z == 0 ? Dim() : grid);
    set(config_.block, block);
  }

  Launch& cluster(Dim blocks) { return set(config_.cluster, blocks); }
  Launch& shared_bytes(uint32_t bytes) {
    config_.shared_bytes = bytes;
    return *this;
  }
  Launch& stream(void* handle) {
    config_.stream = handle;
    return *this;
  }
  Launch& device(int ordinal) {
    config_.device = ordinal;
    return add(KJIT_LAUNCH_ON_DEVICE);
  }
  Launch& pdl() { return add(KJIT_LAUNCH_PDL); }
  Launch& cooperative() { return add(KJIT_LAUNCH_COOPERATIVE); }

  [[nodiscard]] const kjit_launch_config& get() const { return config_; }

 private:
  Launch& set(uint32_t* sizes, Dim dim) {
    sizes[0] = dim.x;
    sizes[1] = dim.y;
    sizes[2] = dim.z;
    return *this;
  }
  Launch& add(uint32_t flag) {
    config_.flags |= flag;
    return *this;
  }

  kjit_launch_config config_{};
};

class Kernel;

class Module {
 public:
  /// Takes over a reference.
  explicit Module(kjit_module* module = nullptr) : module_(module) {}
  Module(const Module& other) : module_(other.module_) { kjit_retain(module_); }
  Module(Module&& other) noexcept : module_(std::exchange(other.module_, nullptr)) {}
  Module& operator=(Module other) noexcept {
    std::swap(module_, other.module_);
    return *this;
  }
  ~Module() { kjit_release(module_); }

  /// False where it is still being compiled after `seconds`.
  bool wait(double seconds = -1) const {
    const kjit_status status = kjit_wait(module_, seconds);
    check(status == KJIT_NOT_READY ? KJIT_OK : status);
    return status == KJIT_OK;
  }
  [[nodiscard]] const kjit_module_info& info() const {
    const kjit_module_info* found = nullptr;
    check(kjit_get_module_info(module_, &found));
    return *found;
  }
  [[nodiscard]] Kernel kernel(const char* name = nullptr) const;
  /// Of a library: `module.symbol<int(float*, int)>("scale")`.
  template <class T>
  [[nodiscard]] T* symbol(const char* name) const {
    void* address = nullptr;
    check(kjit_get_symbol(module_, name, &address));
    return reinterpret_cast<T*>(address);
  }
  [[nodiscard]] kjit_module* get() const { return module_; }

 private:
  kjit_module* module_;
};

/// A kernel, which keeps its module alive.
class Kernel {
 public:
  Kernel(Module module, kjit_kernel* kernel) : module_(std::move(module)), kernel_(kernel) {}

  /// The number and the sizes of the arguments are checked against the kernel's.
  template <class... Args>
  void operator()(const Launch& launch, const Args&... args) const {
    static_assert((!std::is_array_v<Args> && ...), "pass a pointer, not an array");
    void* const values[] = {const_cast<Args*>(std::addressof(args))..., nullptr};
    const size_t sizes[] = {sizeof(Args)..., 0};
    check(kjit_launch(kernel_, &launch.get(), values, sizes, sizeof...(Args)));
  }
  [[nodiscard]] const kjit_kernel_info& info() const { return *kjit_get_kernel_info(kernel_); }
  [[nodiscard]] kjit_kernel* get() const { return kernel_; }

 private:
  Module module_;
  kjit_kernel* kernel_;
};

inline Kernel Module::kernel(const char* name) const {
  kjit_kernel* found = nullptr;
  check(kjit_get_kernel(module_, name, &found));
  return {*this, found};
}

class Loader {
 public:
  /// The process's default loader.
  Loader() = default;
  /// `options.size` need not be set.
  explicit Loader(kjit_options options) {
    options.size = sizeof options;
    kjit_loader* loader = nullptr;
    check(kjit_loader_create(&options, &loader));
    loader_.reset(loader);
  }

  [[nodiscard]] Module load(const Request& request) const { return ask(kjit_load, request.get()); }
  /// Has it compiled in the background, whether or not the result is kept.
  Module prefetch(const Request& request) const {
    return ask(kjit_load_async, request.get(KJIT_BACKGROUND));
  }
  void forget() const { check(kjit_forget(get())); }
  [[nodiscard]] kjit_loader* get() const { return loader_.get(); }

 private:
  Module ask(decltype(kjit_load) function, const kjit_request& request) const {
    kjit_module* module = nullptr;
    check(function(get(), &request, &module));
    return Module(module);
  }

  std::unique_ptr<kjit_loader, void (*)(kjit_loader*)> loader_{nullptr, kjit_loader_destroy};
};

inline Module load(const Request& request) { return Loader().load(request); }

/// Hooks that run around every launch for as long as the object lives.
class Hooks {
 public:
  Hooks(kjit_hook before, kjit_hook after, void* user = nullptr) {
    check(kjit_add_hooks(before, after, user, &id_));
  }
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks() { kjit_remove_hooks(id_); }

 private:
  uint64_t id_ = 0;
};

}  // namespace v1
}  // namespace kjit
