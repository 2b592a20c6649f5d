#include "util/signals.hpp"

#include <csignal>

#include "util/error.hpp"

namespace kjit::inline util {
namespace {

volatile std::sig_atomic_t signalled = 0;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int number) { signalled = number; };
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  // nohup asks for the build to outlive the terminal.
  if (hangup.sa_handler != SIG_IGN) {
    sigaction(SIGHUP, &action, nullptr);
  }
  // Unlike SIG_IGN, a handler is not inherited by compilers.
  action.sa_handler = [](int) {};
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
}

bool interrupted() { return signalled != 0; }

int interrupting_signal() { return signalled; }

void stop_if_interrupted() {
  if (interrupted()) {
    throw Error(Fault::interrupted, "interrupted");
  }
}

void block_signals_in_this_thread() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace kjit::inline util
