#pragma once

#include <string>

namespace kjit {

/// A shared library that few commands need. Linking it would slow the start of all others.
class Library {
 public:
  /// Throws Fault::toolchain, saying that `purpose` needs it. It is never unloaded.
  Library(const char* soname, const char* purpose);

  [[nodiscard]] void* symbol(const char* name) const;

 private:
  std::string soname_;
  void* handle_;
};

/// Declares a member that stands for the function of that name, after a member `library`.
#define KJIT_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(#name))

}  // namespace kjit
