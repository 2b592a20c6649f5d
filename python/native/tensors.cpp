#include <unordered_map>

#include "native.hpp"

namespace kjit::python {
namespace {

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
  /// Otherwise Python functions from a tensor to its capsule, and from a device to its stream.
  nb::object to_capsule;
  nb::object current_stream;
};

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
      const nb::object pair = nb::module_::import_("kjit._frameworks").attr("adapter")(type);
      framework.to_capsule = pair[0];
      framework.current_stream = pair[1];
    }
    found = frameworks.emplace(type.ptr(), std::move(framework)).first;
  }
  const Framework& framework = found->second;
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
  return Tensor{static_cast<char*>(view.data) + view.byte_offset, view.device, view.dtype,
                &framework};
}

}  // namespace kjit::python
