#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

namespace kjit::runtime {

/// All of libkjit's locks that outlive a fork. A fork takes both, so its child finds them free and
/// all that they guard whole.
struct Sync {
  /// Held while reading AOT directories, logging, starting a child or loading code. Taken before
  /// `quick`.
  std::mutex slow;
  /// Held for moments, over the caches and the state of requests.
  std::mutex quick;
  /// Notified, under `quick`, when a request has ended.
  std::condition_variable settled;
  /// Sockets to close in the child of a fork, so that their peers notice when the parent exits.
  /// Guarded by `quick`.
  std::vector<int> sockets;
  /// Grows in the child of a fork, which has none of its parent's threads, children or GPU code.
  unsigned forks = 0;
};

/// Never destroyed, since other threads may use it while the process exits.
Sync& sync();

}  // namespace kjit::runtime
