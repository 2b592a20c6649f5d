#pragma once

#include <string>
#include <string_view>

#include "base/environment.hpp"

// The commands, with their options as typed. Each returns its exit status, or throws an Error.

namespace kjit {

struct CommonOptions {
  Strings archs;
  std::string out = "kjit-out";
  std::string cache_dir;
  Strings cache_layers;
  bool json = false;
  bool verbose = false;
  bool quiet = false;
};

/// What says which artifacts are meant, for `build` and `status` alike.
struct Selection {
  Strings manifests;
  Strings only;
  std::string nvcc;
  std::string hipcc;
  std::string python;
  bool debug = false;
  bool lineinfo = false;
  bool plain = false;
  bool no_unity = false;
  bool split_archs = false;
};

struct BuildFlags {
  std::string jobs;
  std::string max_memory;
  std::string time_limit;
  std::string launcher;
  std::string trace;
  bool keep_going = false;
  bool dry_run = false;
  bool force = false;
  bool prune = false;
  bool audit = false;
  bool write_groups = false;
};

struct ClearFlags {
  Strings names;
  std::string older_than;
  std::string max_size;
  std::string max_files;
};

int build_command(const CommonOptions& common, const Selection& selection, const BuildFlags& flags,
                  const Environment& environment);
int status_command(const CommonOptions& common, const Selection& selection, bool check,
                   Environment& environment);
int clear_cache_command(const CommonOptions& common, const ClearFlags& flags,
                        const Environment& environment);

}  // namespace kjit
