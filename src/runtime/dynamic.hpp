#pragma once

#include <string>

#include "util/error.hpp"
#include "util/library.hpp"

namespace kjit::runtime {

template <class Signature>
class Import;

/// A function of a GPU driver. Only a call needs it to exist.
template <class Result, class... Args>
class Import<Result(Args...)> {
 public:
  Import(const Library& library, const char* name)
      : name_(name), function_(library.find<Result(Args...)>(name)) {}

  Result operator()(Args... args) const {
    if (function_ == nullptr) {
      throw Error(Fault::toolchain, std::string("the GPU driver has no ") + name_, "update it");
    }
    return function_(args...);
  }
  explicit operator bool() const { return function_ != nullptr; }
  [[nodiscard]] const char* name() const { return name_; }

 private:
  const char* name_;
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
  /// "Relaxed" to both vendors.
  int mode_ = 2;
};

}  // namespace kjit::runtime
