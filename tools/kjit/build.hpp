// `kjit build`: build_flags.cpp reads its options, and build_messages.cpp has what it warns of.
#pragma once

#include "build/builder.hpp"
#include "build/slurm.hpp"
#include "common.hpp"
#include "report/status.hpp"

namespace kjit {

struct BuildFlags {
  Selection selection;
  std::string jobs;
  std::string max_memory;
  std::string time_limit;
  std::string launcher;
  std::string trace;
  Strings aot;
  std::string remote;
  bool remote_read_only = false;
  bool keep_going = false;
  bool dry_run = false;
  bool force = false;
  bool prune = false;
  bool audit = false;
  bool write_groups = false;

  std::string shard;
  bool spread = false;
  Strings timings;
  std::string write_timings;
  std::string workers;
  bool slurm = false;
  std::string partition;
  std::string account;
  std::string qos;
  Strings sbatch;
  std::string retries;
};

/// Throws for options that contradict each other, or that would have no effect.
void check_build_flags(const BuildFlags& flags);
BuildOptions options_from(const BuildFlags& flags, const Environment& environment);
/// Without the timings.
SlurmOptions slurm_options_from(const BuildFlags& flags, const BuildOptions& options);

void show_cached_warnings(const std::vector<Standing>& standings);
/// A template that nothing instantiates compiles without a word.
void warn_of_empty_code(const std::vector<Standing>& standings);
/// Of skipped variants, and of files that stay although their spec has left its manifest.
Strings closing_notes(const Status& status, const Project& project);
/// Names what in the manifest may be behind a failure: compilers pass over a missing include
/// directory, and blame kjit's own lines for a wrong name in 'kernels'.
void suggest_causes(const std::vector<Standing>& standings);
void show_failures(const Status& status);

int build_command(const CommonOptions& common, const BuildFlags& flags,
                  const Environment& environment);
/// Says what would be built, and what that would take.
int dry_run(Project& project, Builder& builder, const BuildFlags& flags,
            const BuildOptions& options, const Timings& timings, bool json);

}  // namespace kjit
