#pragma once

namespace kjit::inline util {

/// From now on SIGINT, SIGTERM and SIGHUP break waits and are reported by `interrupted`, so that
/// children can be stopped and finished work kept. Writes to a closed pipe or past the file size
/// limit fail with an error.
void catch_interrupts();
bool interrupted();
/// The number of the signal that interrupted this process, or 0.
int interrupting_signal();
/// Throws an Error of Fault::interrupted after a signal.
void stop_if_interrupted();
/// Leaves signals to the main thread.
void block_signals_in_this_thread();

}  // namespace kjit::inline util
