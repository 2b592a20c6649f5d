#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <string>
#include <vector>

#include "kjit/kjit.h"

namespace nb = nanobind;

namespace kjit::python {

/// Raises the class of kjit._errors that stands for the status.
[[noreturn]] void raise(kjit_status status, const std::string& message);

inline void check(kjit_status status) {
  if (status != KJIT_OK) {
    raise(status, kjit_last_error());
  }
}

/// How the tensors of one Python type are read.
struct Framework;

struct Tensor {
  void* data;
  nb::dlpack::device device;
  nb::dlpack::dtype dtype;
  const Framework* framework;

  [[nodiscard]] bool is_on_gpu() const;
  /// The framework's current stream on the tensor's device.
  [[nodiscard]] void* stream() const;
};

/// Nothing for an object without DLPack. The memory belongs to the object.
std::optional<Tensor> as_tensor(nb::handle object);

/// Python values in the form that a kernel takes.
class Arguments {
 public:
  /// `one_device` refuses tensors on different GPUs.
  Arguments(const kjit_kernel_info& kernel, const nb::args& values, bool one_device);

  std::vector<void*> pointers;
  std::vector<std::size_t> sizes;
  /// The first tensor argument that is in a GPU's memory.
  std::optional<Tensor> tensor;

 private:
  void add(std::size_t i, nb::handle value);
  void add_tensor(std::size_t i, const Tensor& given);
  void add_integer(std::size_t i, nb::handle value);
  void add_real(std::size_t i, double value);
  [[noreturn]] void refuse(std::size_t i, const std::string& why) const;

  const kjit_kernel_info& kernel_;
  bool one_device_;
  std::vector<std::uint64_t> words_;
  std::vector<nb::bytes> copies_;
};

/// `function`, with its results kept in `memory` for arguments that are strings, numbers or paths.
nb::object memoize(nb::callable function, nb::dict memory, std::size_t capacity);

}  // namespace kjit::python
