#pragma once

#include <string>

#include "compiler/rtc/worker.hpp"
#include "util/library.hpp"

namespace kjit::compiler {

/// NVRTC or hipRTC, loaded into this process and never unloaded. The two have the same interface
/// under different prefixes.
class RtcLibrary {
 public:
  /// Throws Fault::toolchain.
  RtcLibrary(Vendor vendor, const std::string& path);

  /// Call this once in a process, since hipRTC keeps options from one compile to the next.
  [[nodiscard]] RtcResult compile(const RtcJob& job) const;
  /// Changes with the address of anything that a precompiled header could point into.
  [[nodiscard]] const Digest& layout() const { return layout_; }

 private:
  template <class... Arguments>
  int call(const std::string& function, Arguments... arguments) const;
  [[nodiscard]] bool offers(const std::string& function) const;
  [[nodiscard]] std::string text_of(void* program, const std::string& what) const;
  void describe(RtcResult& result) const;

  bool is_nvrtc_;
  std::string prefix_;
  /// The process's shared libraries before this one was loaded, with their addresses.
  std::map<std::string, std::uint64_t> loaded_before_;
  Library library_;
  Digest layout_;
};

}  // namespace kjit::compiler
