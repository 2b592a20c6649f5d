#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "util/disk.hpp"
#include "util/file.hpp"

namespace kjit::inline util {

/// What programs did with one path.
struct Access {
  /// What was there when they last looked, after following links.
  Dependency::Is kind = Dependency::Is::absent;
  bool is_opened = false;
  bool is_run = false;
  bool is_listed = false;
  /// They asked what it is, or what it links to.
  bool is_examined = false;
  bool is_examined_as_link = false;
  bool is_written = false;
  /// They wrote it before anything else, so they did not depend on what it was.
  bool is_their_own = false;
  /// Nobody but the dynamic loader looked.
  bool is_loaders = true;
};

struct Observed {
  /// By absolute path, as spelt: links are not resolved.
  std::map<std::string, Access> accesses;
  /// Why `accesses` may not be all that they depended on; empty where it is.
  std::string blind_spot;
  /// Being observed may have changed what they did.
  bool is_disturbed = false;
};

/// Sees every system call with a path, of one program and all that it starts, statically linked or
/// not. The kernel's seccomp holds each such call until this process has had a look.
class Observer {
 public:
  Observer();
  ~Observer();

  /// For the child to call between fork and exec.
  void enter() const noexcept;
  /// Once the program has ended. Adds to `observed`.
  void finish(Observed& observed);

 private:
  void serve();
  void stop();

  Descriptor own_end_;
  Descriptor child_end_;
  Descriptor listener_;
  Observed observed_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_stopped_ = false;
  std::thread thread_;
};

}  // namespace kjit::inline util
