#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "runtime/binary.hpp"
#include "util/error.hpp"

namespace kjit::runtime {

class Resolver;

struct Request {
  aot::Query query;
  std::string manifest;
  std::string spec;
  std::string source;
  std::string headers;
  /// Where its relative paths start.
  std::string directory;
  target::Gpu gpu;
  bool no_jit = false;

  [[nodiscard]] bool has_sources() const {
    return !manifest.empty() || !spec.empty() || !source.empty();
  }
};

}  // namespace kjit::runtime

/// A request, and in time its outcome, which then never changes.
struct kjit_module {
  enum class State : std::uint8_t { pending, ready, failed };

  /// Only the first call of `succeed` or `fail` has an effect.
  void succeed(std::unique_ptr<kjit::runtime::Binary> found);
  void fail(const kjit::Error& why);
  /// Waits for at most `seconds`, or without limit if that is negative. Returns null where the
  /// module is still pending, and throws its error where it failed.
  kjit::runtime::Binary* wait(double seconds);

  const kjit::runtime::Request request;
  const std::shared_ptr<kjit::runtime::Resolver> resolver;
  /// The fork count and the priority of the latest request, guarded by `Sync::quick`.
  unsigned forks = 0;
  bool is_background = false;

  std::atomic<std::size_t> references = 0;
  std::atomic<State> state = State::pending;
  std::unique_ptr<kjit::runtime::Binary> binary;
  std::unique_ptr<kjit::Error> error;
};

namespace kjit::runtime {

/// One counted reference. The last one unloads GPU code, so it must not end under `Sync::quick`.
class ModuleRef {
 public:
  explicit ModuleRef(kjit_module* module = nullptr) : module_(module) { retain(module); }
  ModuleRef(const ModuleRef& other) : ModuleRef(other.module_) {}
  ModuleRef(ModuleRef&& other) noexcept : module_(other.detach()) {}
  ModuleRef& operator=(ModuleRef other) noexcept {
    std::swap(module_, other.module_);
    return *this;
  }
  ~ModuleRef() { release(module_); }

  kjit_module* operator->() const { return module_; }
  kjit_module& operator*() const { return *module_; }
  kjit_module* detach() { return std::exchange(module_, nullptr); }

  static void retain(kjit_module* module) {
    if (module != nullptr) {
      module->references.fetch_add(1, std::memory_order_relaxed);
    }
  }
  static void release(kjit_module* module) {
    if (module != nullptr && --module->references == 0) {
      delete module;
    }
  }

 private:
  kjit_module* module_;
};

}  // namespace kjit::runtime
