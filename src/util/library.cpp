#include "util/library.hpp"

#include <fmt/format.h>

#include "util/error.hpp"

namespace kjit::inline util {

RequiredLibrary::RequiredLibrary(const char* soname, const char* purpose)
    : soname_(soname), library_(soname, RTLD_NOW) {
  if (!library_) {
    throw Error(Fault::toolchain,
                fmt::format("{} needs {}, which cannot be loaded: {}", purpose, soname,
                            Library::last_error()),
                "install it, or put its directory on LD_LIBRARY_PATH");
  }
}

void* RequiredLibrary::symbol(const char* name) const {
  void* address = library_.find(name);
  if (address == nullptr) {
    throw Error(Fault::toolchain, fmt::format("{} lacks {}", soname_, name), "install a newer one");
  }
  return address;
}

}  // namespace kjit::inline util
