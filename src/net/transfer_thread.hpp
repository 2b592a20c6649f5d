#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "net/transport.hpp"

namespace kjit::net {

/// Runs a transport in a thread of its own, so that its owner can go on, and can stop waiting even
/// for a file system that hangs. Such a thread is left behind: tasks must own all that they touch.
class TransferThread {
 public:
  /// `patience` is in seconds, over all waits. What is moved during them adds to it.
  TransferThread(const Endpoint& endpoint, const Network& network, double timeout);
  ~TransferThread();

  /// The task runs in the thread, and adds transfers.
  void post(std::function<void(Transport&)> task);
  /// Until all is done. Returns why that will never be, or nothing. `what` is logged meanwhile.
  std::string wait(const std::string& what);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  double timeout_;
  double waited_ = 0;
  std::thread thread_;
};

}  // namespace kjit::net
