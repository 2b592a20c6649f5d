#pragma once

#include "build/builder.hpp"
#include "build/output_state.hpp"
#include "dist/slurm/build.hpp"

// All of `kjit build`: the no-op stamp, the steps here or on Slurm, the output directory, reports.

namespace kjit::driver {

struct BuildSettings {
  Request request;
  /// The output directory, as the user wrote it.
  std::string out;
  cache::CachePlaces cache;
  build::BuildOptions options;
  /// For --slurm, and for the estimate of a dry run.
  dist::SlurmOptions cluster;

  // The flags of `kjit build` with the same names.
  bool json = false;
  std::string trace;
  bool prune = false;
  bool audit = false;
  bool write_groups = false;
  std::string shard;
  bool spread = false;
  Strings timings;
  std::string write_timings;
  bool slurm = false;
};

struct BuildResult {
  /// The report for the standard output.
  std::string text;
  bool succeeded = true;
  /// Likely causes of the failures, and the failures themselves.
  Strings hints;
  Strings failures;
  /// The error that ended the build. What had finished by then has been installed.
  std::optional<Error> error;
};

BuildResult run_build(const BuildSettings& settings, const Environment& environment);

/// Says what would be built, and what that would take.
std::string dry_run(plan::Planner& planner, const plan::Selection& selection,
                    build::OutputState& output, build::Builder& builder,
                    const BuildSettings& settings, const dist::Timings& timings);

}  // namespace kjit::driver
