#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "exec/step.hpp"
#include "util/error.hpp"

// What an executor and its workers say to each other. A worker process connects and names its ninja
// edge. It then answers each StepRequest with a StepResult, until it is told to exit.

namespace kjit::exec {

/// Holds the address of the build's socket.
constexpr const char* kChannelVariable = "KJIT_STEP_CHANNEL";
/// A message of one byte is an exit status for ninja, or from a step the signal that it dies of.
constexpr std::string_view kExitSuccess = "0";
constexpr std::string_view kExitFailure = "1";

struct StepRequest {
  Step step;
  Toolchain toolchain;
  cache::CachePlaces cache;
  std::string scratch_base;
  Variables environment;
  double time_limit = 0;
  std::string launcher;
  /// Run even where the store has the entries.
  bool force = false;
  /// Run even where another process is making the same entries.
  bool impatient = false;
  /// How many architectures may compile at once.
  unsigned threads = 1;
  /// A time by which all earlier edits had been made, and how far the file server's clock lags.
  std::int64_t planned_ns = 0;
  std::int64_t clock_lag_ns = 0;
  compiler::TooNewInputs too_new;
  /// The path map for messages, with generated files where the output directory will show them.
  PathMap shown_paths;
  /// The `build_id` of the build's Disk, for results that hold in this build only.
  Digest build_id;
  bool observes = true;
  KJIT_FIELDS(step, toolchain, cache, scratch_base, environment, time_limit, launcher, force,
              impatient, threads, planned_ns, clock_lag_ns, too_new, shown_paths, build_id,
              observes)
};

/// How one goal ended.
struct Outcome {
  enum class Ending : std::uint8_t {
    made,
    /// The store had it, or something equal, after all.
    found,
    failed,
    /// It needs a smaller batch, or its sources do not merge.
    split,
    /// Another process holds `lock`.
    busy,
    /// An input changed or vanished meanwhile.
    changed,
    out_of_memory,
    /// The step itself ended without a report.
    died,
  };

  Ending ending = Ending::failed;
  std::string reason;
  /// The log of a failure, with real paths.
  std::string log;
  /// After a split: the most goals that its batch may have, and whether the errors pointed at it.
  std::size_t batch_limit = 0;
  bool blamed = false;
  Digest lock;
  KJIT_FIELDS(ending, reason, log, batch_limit, blamed, lock)
  /// The step was killed for lack of memory, or its worker ended without a result.
  bool was_killed = false;

  [[nodiscard]] bool has_entry() const { return ending == Ending::made || ending == Ending::found; }
};

/// Runs of a compiler's front end, of a linker, and of a generator or Jinja2.
struct Work {
  std::uint64_t compiles = 0;
  std::uint64_t links = 0;
  std::uint64_t generators = 0;
  KJIT_FIELDS(compiles, links, generators)
};

struct StepResult {
  std::vector<Outcome> outcomes;
  Work work;
  Usage usage;
  /// What the compilers printed, with real paths.
  std::string warnings;
  Strings commands;
  compiler::TooNewInputs too_new;
  /// Entries that could not be read.
  Strings damaged;
  cache::Size added;
  /// What must end the whole build, such as a full disk.
  std::string fatal;
  Fault fault = Fault::failed;
  /// Observing the step's programs changed how they ran, so they must run again unobserved.
  bool is_disturbed = false;
  KJIT_FIELDS(outcomes, work, usage, warnings, commands, too_new, damaged, added, fatal, fault,
              is_disturbed)
};

}  // namespace kjit::exec
