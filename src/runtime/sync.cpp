#include "runtime/sync.hpp"

#include <pthread.h>
#include <unistd.h>

namespace kjit::runtime {
namespace {

void before_fork() {
  sync().slow.lock();
  sync().quick.lock();
}

void after_fork() {
  sync().quick.unlock();
  sync().slow.unlock();
}

void after_fork_in_child() {
  ++sync().forks;
  for (const int socket : sync().sockets) {
    close(socket);
  }
  sync().sockets.clear();
  // The parent's condition variable counts waiters that are not in this process.
  new (&sync().settled) std::condition_variable;
  after_fork();
}

Sync* const the_sync = (pthread_atfork(before_fork, after_fork, after_fork_in_child), new Sync);

}  // namespace

Sync& sync() { return *the_sync; }

}  // namespace kjit::runtime
