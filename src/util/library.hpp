#pragma once

#include <dlfcn.h>

#include <string>

namespace kjit::inline util {

/// A shared library from dlopen. It is never unloaded, since a GPU driver starts threads.
class Library {
 public:
  Library() = default;
  /// The object is false where the library cannot be loaded, and `last_error` then says why.
  explicit Library(const std::string& name, int mode = RTLD_LAZY)
      : handle_(dlopen(name.c_str(), mode)) {}
  static std::string last_error() { return dlerror(); }

  explicit operator bool() const { return handle_ != nullptr; }
  [[nodiscard]] void* handle() const { return handle_; }
  /// The address of a symbol; null where the library lacks it, or was not loaded.
  template <class Type = void>
  [[nodiscard]] Type* find(const std::string& name) const {
    return reinterpret_cast<Type*>(handle_ == nullptr ? nullptr : dlsym(handle_, name.c_str()));
  }

 private:
  void* handle_ = nullptr;
};

/// A library that a few commands cannot do without. Linking it would slow the start of all others.
class RequiredLibrary {
 public:
  /// Where the library cannot be loaded, throws Fault::toolchain, saying that `purpose` needs it.
  RequiredLibrary(const char* soname, const char* purpose);

  [[nodiscard]] void* symbol(const char* name) const;

 private:
  std::string soname_;
  Library library_;
};

/// Declares a member that stands for the function of that name, after a member `library`.
#define KJIT_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(#name))

}  // namespace kjit::inline util
