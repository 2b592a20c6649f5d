#include <array>
#include <unordered_map>

#include "native.hpp"

namespace kjit::python {

/// DLPackExchangeAPI of DLPack 1.x, through which a tensor is read without running Python.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  const Exchange* older;
  void* allocate;
  void* export_managed;
  void* import_managed;
  int (*view)(void* object, nb::dlpack::dltensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

namespace {

const Exchange* exchange_of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) {
    return nullptr;
  }
  const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (exchange != nullptr && exchange->major != 1) {
    exchange = exchange->older;
  }
  return exchange != nullptr && exchange->view != nullptr ? exchange : nullptr;
}

}  // namespace

struct Framework {
  /// Held so that no other type gets its address.
  nb::object type;
  const Exchange* exchange = nullptr;
  /// Without `exchange`, Python functions give a tensor's capsule and a device's stream.
  nb::object to_capsule;
  nb::object current_stream;
  /// CuPy's export asks the driver about the memory, and costs a third of a launch. So only the
  /// first array of each dtype is exported, and what DLPack said of it is kept here.
  bool is_cupy = false;
  std::vector<std::pair<nb::object, Tensor>> examples;
};

namespace {

Tensor exported(const Framework& framework, nb::handle object) {
  nb::dlpack::dltensor view;
  if (framework.exchange != nullptr) {
    if (framework.exchange->view(object.ptr(), &view) != 0) {
      throw nb::python_error();
    }
  } else {
    // The capsule is only looked into, so it frees its own content.
    const nb::object capsule = framework.to_capsule(object);
    const void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
    if (managed == nullptr) {
      throw nb::python_error();
    }
    view = *static_cast<const nb::dlpack::dltensor*>(managed);
  }
  return {static_cast<char*>(view.data) + view.byte_offset, view.device, view.dtype, &framework};
}

Tensor cupy_array(Framework& framework, nb::handle object) {
  constexpr std::size_t kMostExamples = 32;
  static const auto names = std::array<nb::handle, 4>{
      PyUnicode_InternFromString("dtype"), PyUnicode_InternFromString("data"),
      PyUnicode_InternFromString("ptr"), PyUnicode_InternFromString("device_id")};
  const auto& [dtype_name, data, ptr, device_id] = names;
  const nb::object dtype = nb::getattr(object, dtype_name);
  for (const auto& [known, example] : framework.examples) {
    if (known.is(dtype)) {
      Tensor tensor = example;
      const nb::object memory = nb::getattr(object, data);
      tensor.data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(nb::getattr(memory, ptr)));
      tensor.device.device_id = nb::cast<std::int32_t>(nb::getattr(memory, device_id));
      return tensor;
    }
  }
  const Tensor tensor = exported(framework, object);
  if (framework.examples.size() < kMostExamples) {
    framework.examples.emplace_back(dtype, tensor);
  }
  return tensor;
}

}  // namespace

bool Tensor::is_on_gpu() const {
  using namespace nb::device;
  return device.device_type == cuda::value || device.device_type == rocm::value ||
         device.device_type == cuda_managed::value;
}

void* Tensor::stream() const {
  if (framework->exchange == nullptr) {
    return reinterpret_cast<void*>(
        nb::cast<std::uintptr_t>(framework->current_stream(device.device_id)));
  }
  void* handle = nullptr;
  if (framework->exchange->current_stream(device.device_type, device.device_id, &handle) != 0) {
    throw nb::python_error();
  }
  return handle;
}

std::optional<Tensor> as_tensor(nb::handle object) {
  static auto& frameworks = *new std::unordered_map<PyObject*, Framework>;
  const nb::handle type = object.type();
  auto found = frameworks.find(type.ptr());
  if (found == frameworks.end()) {
    if (!nb::hasattr(type, "__dlpack__")) {
      return std::nullopt;
    }
    Framework framework{nb::borrow(type), exchange_of(type)};
    if (framework.exchange == nullptr) {
      const nb::object adapter = nb::module_::import_("kjit._frameworks").attr("adapter")(type);
      framework.to_capsule = adapter.attr("to_capsule");
      framework.current_stream = adapter.attr("current_stream");
      framework.is_cupy = nb::cast<bool>(adapter.attr("is_cupy"));
    }
    found = frameworks.emplace(type.ptr(), std::move(framework)).first;
  }
  Framework& framework = found->second;
  return framework.is_cupy ? cupy_array(framework, object) : exported(framework, object);
}

}  // namespace kjit::python
