#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/planner.hpp"

namespace kjit::build {

/// All that a successful build looked at, with what the same command should answer while none of
/// that changes. It lets a build with nothing to do skip manifests, keys and indexes: one stat for
/// each file and one for each place where a file was absent.
struct NoopStamp {
  /// The `command_digest` of the build.
  Digest command;
  /// The variables that the build read, with a hash in place of each value.
  Variables variables;
  std::vector<Observation> observations;
  /// The entries that the build used. They must still be in the cache, and are marked as used.
  Strings entries;
  Strings notes;
  std::uint64_t ready = 0;
  std::string summary;
  std::string status;
  KJIT_FIELDS(command, variables, observations, entries, notes, ready, summary, status)
};

/// A digest of the command and of kjit itself. `options` covers whatever else on the command line
/// changes what a build does.
Digest command_digest(const Request& request, const std::string& out,
                      const cache::CachePlaces& cache, const Digest& options);
/// The no-op stamp in `out`, if it is for this command and still holds.
std::optional<NoopStamp> check_noop_stamp(const std::string& out, const Digest& command,
                                          const Environment& environment);
/// Adds what the planner and `outputs` have looked at, and writes the no-op stamp.
void write_noop_stamp(NoopStamp noop, const plan::Planner& planner, const Disk& outputs);

}  // namespace kjit::build
