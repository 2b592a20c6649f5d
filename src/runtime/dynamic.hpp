#pragma once

#include <string>

#include "runtime/driver.hpp"
#include "util/error.hpp"
#include "util/library.hpp"

namespace kjit::runtime {

template <class Signature>
class Import;

/// A function of a GPU driver. A missing one is an error only when it is called.
template <class Result, class... Args>
class Import<Result(Args...)> {
 public:
  Import(const Library& library, const std::string& name)
      : name_(name), function_(library.find<Result(Args...)>(name)) {}

  Result operator()(Args... args) const {
    if (function_ == nullptr) {
      throw Error(Fault::toolchain, "the GPU driver has no " + name_, "update it");
    }
    return function_(args...);
  }
  explicit operator bool() const { return function_ != nullptr; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  std::string name_;
  Result (*function_)(Args...);
};

/// Lets this thread load and unload code while a stream is being captured.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Import<int(int*)>& exchange) : exchange_(exchange) {
    exchange_(&mode_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&mode_); }

 private:
  const Import<int(int*)>& exchange_;
  /// 2 is the relaxed capture mode in both CUDA and HIP.
  int mode_ = 2;
};

/// The part of a Driver for which CUDA and HIP have the same functions, apart from their prefix.
class DynamicDriver : public Driver {
 public:
  /// `prefix` is "cu" or "hip".
  DynamicDriver(Library library, const char* prefix) : library_(library), prefix_(prefix) {}

  void* load(const std::string& code) override {
    const RelaxedCapture relaxed(exchange_capture_mode_);
    return query(load_, code.c_str());
  }

  bool is_capturing(void* stream) override {
    int status = 0;
    return is_capturing_(stream, &status) == 0 && status != 0;
  }

 protected:
  /// Throws the Error for a function that returned `result`.
  virtual void fail(const std::string& function, int result) const = 0;

  template <class Signature, class... Args>
  void call(const Import<Signature>& function, Args... args) const {
    if (const int result = function(args...)) {
      fail(function.name(), result);
    }
  }

  /// Calls a function that writes its result through its first parameter, and returns that result.
  template <class Value, class... Params, class... Args>
  Value query(const Import<int(Value*, Params...)>& function, Args... args) const {
    Value value{};
    call(function, &value, args...);
    return value;
  }

  [[nodiscard]] std::uint32_t attribute_of(void* function, int attribute) const {
    return static_cast<std::uint32_t>(query(get_attribute_, attribute, function));
  }

  using Launch = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     void*, void* const*, void**);

  Library library_;
  std::string prefix_;
  Import<int(void**, const void*)> load_{library_, prefix_ + "ModuleLoadData"};
  Import<int(void*)> unload_{library_, prefix_ + "ModuleUnload"};
  Import<int(void**, void*, const char*)> get_function_{library_, prefix_ + "ModuleGetFunction"};
  Import<int(int*, int, void*)> get_attribute_{library_, prefix_ + "FuncGetAttribute"};
  Import<int(void*, int*)> is_capturing_{library_, prefix_ + "StreamIsCapturing"};
  Import<int(int*)> exchange_capture_mode_{library_, prefix_ + "ThreadExchangeStreamCaptureMode"};
};

}  // namespace kjit::runtime
