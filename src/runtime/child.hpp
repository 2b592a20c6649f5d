#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>

#include "runtime/module.hpp"
#include "util/environment.hpp"

namespace kjit::runtime {

/// A `kjit serve` process, and a thread that reads its answers until it ends.
class Child {
 public:
  /// Starts the process. The caller must hold `Sync::slow`.
  static std::shared_ptr<Child> start(const Strings& argv, const Variables& environment);
  ~Child();

  /// Sends the module's request. The child's answer, or its death, settles the module. Returns
  /// false where the child had already ended.
  bool ask(kjit_module& module, const Strings& aot, const std::string& record, bool background);
  /// False once the process has ended, and in the child of a fork.
  [[nodiscard]] bool is_usable() const;
  /// Ends the process, which fails the open requests.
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
  /// The unanswered requests by id, guarded by `Sync::quick`.
  std::map<std::uint64_t, ModuleRef> open_;
  std::atomic<std::uint64_t> last_id_ = 0;
};

}  // namespace kjit::runtime
