#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>

#include "runtime/module.hpp"
#include "util/environment.hpp"

namespace kjit::runtime {

/// A `kjit serve` process, and a thread that takes in its answers until it ends.
class Child {
 public:
  /// The caller holds `Sync::slow`.
  static std::shared_ptr<Child> start(const Strings& argv, const Variables& environment);
  ~Child();

  /// Its answer, or its death, settles the module. False where it was gone before the question.
  bool ask(kjit_module& module, const Strings& aot, const std::string& record, bool background);
  /// False once it has ended, and in the child of a fork.
  [[nodiscard]] bool is_usable() const;
  /// Makes it end, which fails the open requests.
  void stop();

 private:
  void listen();
  void handle_answer(std::string_view line);
  std::string reap() const;

  pid_t pid_ = -1;
  int socket_ = -1;
  unsigned forks_ = 0;
  std::mutex sending_;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> was_stopped_ = false;
  /// With `Sync::quick`.
  std::map<std::uint64_t, ModuleRef> open_;
  std::atomic<std::uint64_t> last_id_ = 0;
};

}  // namespace kjit::runtime
