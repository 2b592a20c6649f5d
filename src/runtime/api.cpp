// The C boundary: it checks what the caller gave, and turns an Error into a status.
#include <fmt/format.h>

#include "kjit/kjit.h"
#include "runtime/hooks.hpp"
#include "runtime/kernel.hpp"
#include "runtime/loader.hpp"
#include "runtime/places.hpp"

using namespace kjit;
using namespace kjit::runtime;

namespace {

/// libkjit compiles fmt from its headers. This emits the function that kjit_core's objects expect
/// of the shared fmt.
[[gnu::used]] std::string (*const kFormat)(fmt::string_view, fmt::format_args) = fmt::vformat;

thread_local std::string last_error;
std::atomic<kjit_loader*> default_loader;

template <class Body>
kjit_status guarded(const Body& body) {
  try {
    body();
    return KJIT_OK;
  } catch (const Error& error) {
    last_error = error.what();
    return static_cast<kjit_status>(error.fault());
  } catch (const std::exception& error) {
    last_error = error.what();
    return KJIT_FAILED;
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) {
    throw Error(Fault::usage, fmt::format("'{}' is null", name));
  }
  return *pointer;
}

/// Checks a struct's `size` member. The struct of a newer header is accepted as long as its extra
/// members are zero.
template <class T>
const T& sized(const T* given, const char* name) {
  if (required(given, name).size < sizeof(T)) {
    throw Error(Fault::usage, fmt::format("the size in '{}' is {}", name, given->size),
                "set it to the struct's sizeof");
  }
  const std::string_view further(reinterpret_cast<const char*>(given + 1), given->size - sizeof(T));
  if (further.find_first_not_of('\0') != std::string_view::npos) {
    throw Error(Fault::usage, fmt::format("'{}' sets members that this libkjit lacks", name));
  }
  return *given;
}

kjit_loader& loader_or_default(kjit_loader* loader) {
  if (loader != nullptr) {
    return *loader;
  }
  if (default_loader == nullptr) {
    auto made = std::make_unique<kjit_loader>(kjit_options{});
    if (default_loader.compare_exchange_strong(loader, made.get())) {
      return *made.release();
    }
  }
  return *default_loader;
}

Binary& binary_of(kjit_module* module) { return *required(module, "module").wait(-1); }

kjit_status load(kjit_loader* loader, const kjit_request* request, kjit_module** module,
                 bool waits) {
  return guarded([&] {
    required(module, "module") = nullptr;
    ModuleRef found = loader_or_default(loader).request(sized(request, "request"));
    if (waits) {
      found->wait(-1);
    }
    *module = found.detach();
  });
}

}  // namespace

const char* kjit_last_error(void) { return last_error.c_str(); }
const char* kjit_version(void) { return KJIT_VERSION; }

const char* kjit_current_arch(void) {
  const target::Gpu* gpu = nullptr;
  guarded([&] { gpu = current_gpu(); });
  return gpu == nullptr ? nullptr : gpu->arch.name.c_str();
}

kjit_status kjit_loader_create(const kjit_options* options, kjit_loader** loader) {
  return guarded([&] {
    required(loader, "loader") = nullptr;
    *loader = new kjit_loader(options == nullptr ? kjit_options{} : sized(options, "options"));
  });
}

void kjit_loader_destroy(kjit_loader* loader) { delete loader; }

kjit_status kjit_forget(kjit_loader* loader) {
  return guarded([&] { loader_or_default(loader).forget(); });
}

kjit_status kjit_load(kjit_loader* loader, const kjit_request* request, kjit_module** module) {
  return load(loader, request, module, true);
}

kjit_status kjit_load_async(kjit_loader* loader, const kjit_request* request,
                            kjit_module** module) {
  return load(loader, request, module, false);
}

kjit_status kjit_wait(kjit_module* module, double seconds) {
  bool is_late = false;
  const kjit_status status =
      guarded([&] { is_late = required(module, "module").wait(seconds) == nullptr; });
  if (is_late) {
    last_error = "the module is still being compiled";
  }
  return is_late ? KJIT_NOT_READY : status;
}

void kjit_retain(kjit_module* module) { ModuleRef::retain(module); }
void kjit_release(kjit_module* module) { ModuleRef::release(module); }

kjit_status kjit_get_module_info(kjit_module* module, const kjit_module_info** info) {
  return guarded([&] { required(info, "info") = &binary_of(module).info(); });
}

kjit_status kjit_get_symbol(kjit_module* module, const char* name, void** address) {
  return guarded(
      [&] { required(address, "address") = binary_of(module).symbol(&required(name, "name")); });
}

kjit_status kjit_get_kernel(kjit_module* module, const char* name, kjit_kernel** kernel) {
  return guarded(
      [&] { required(kernel, "kernel") = &binary_of(module).kernel(name == nullptr ? "" : name); });
}

kjit_status kjit_get_kernel_at(kjit_module* module, size_t index, kjit_kernel** kernel) {
  return guarded([&] { required(kernel, "kernel") = &binary_of(module).kernel_at(index); });
}

const kjit_kernel_info* kjit_get_kernel_info(const kjit_kernel* kernel) {
  return kernel == nullptr ? nullptr : &kernel->info;
}

kjit_status kjit_get_function(kjit_kernel* kernel, void** function) {
  return guarded(
      [&] { required(function, "function") = required(kernel, "kernel").pinned_function(); });
}

kjit_status kjit_launch(kjit_kernel* kernel, const kjit_launch_config* config, void* const* args,
                        const size_t* sizes, size_t count) {
  return guarded(
      [&] { required(kernel, "kernel").launch(sized(config, "config"), args, sizes, count); });
}

kjit_status kjit_add_hooks(kjit_hook before, kjit_hook after, void* user, uint64_t* id) {
  return guarded([&] {
    uint64_t& result = required(id, "id");
    result = add_hooks(before, after, user);
  });
}

kjit_status kjit_remove_hooks(uint64_t id) {
  return guarded([&] { remove_hooks(id); });
}
