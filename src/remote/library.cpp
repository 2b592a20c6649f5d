#include "remote/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.hpp"

namespace kjit {

Library::Library(const char* soname, const char* purpose)
    : soname_(soname), handle_(dlopen(soname, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    throw Error(Fault::toolchain,
                fmt::format("{} needs {}, which cannot be loaded: {}", purpose, soname, dlerror()),
                "install it, or put its directory on LD_LIBRARY_PATH");
  }
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw Error(Fault::toolchain, fmt::format("{} lacks {}", soname_, name), "install a newer one");
  }
  return address;
}

}  // namespace kjit
