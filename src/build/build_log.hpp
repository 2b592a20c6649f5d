#pragma once

#include <map>
#include <string>
#include <vector>

#include "aot/index.hpp"
#include "plan/planner.hpp"

namespace kjit::build {

/// What an output directory remembers, in .kjit/ledger: where each of its files came from. With it,
/// `status` needs no cache, and kjit deletes only what it wrote.
struct BuildLog {
  struct Record {
    /// The artifact has no contents where the build did not make the file.
    Artifact artifact;
    /// The file's digest. For a record without a file, it is set only where the file was removed.
    Digest content;
    std::string manifest;
    plan::Mode mode;
    /// The entries that went into the file, without their logs.
    std::vector<Entry> entries;
    std::vector<plan::CompileCommand> commands;
    /// Generated sources and the log, relative to the output directory.
    Strings side_files;
    std::string failure;
    std::string log;
    Digest failed_key;
    KJIT_FIELDS(artifact, content, manifest, mode, entries, commands, side_files, failure, log,
                failed_key)

    [[nodiscard]] bool has_file() const { return !artifact.contents.sha256.empty(); }
    [[nodiscard]] aot::Lack::Why why_lacking() const;
    /// What stays of the record once its file is removed.
    [[nodiscard]] Record removed() const;
  };
  struct RuntimeFile {
    aot::Runtime runtime;
    Digest content;
    KJIT_FIELDS(runtime, content)
  };

  /// The request of the last build, and the variables that its manifests used.
  Request request;
  Variables variables;
  /// By path in the AOT directory.
  std::map<std::string, Record> records;
  std::map<std::string, RuntimeFile> runtimes;
  cache::DependencyLists lists;
  Digest index;
  /// The stamps of the files that the last build read, which spare reading them again.
  std::vector<Observation> stamps;
  KJIT_FIELDS(request, variables, records, runtimes, lists, index, stamps)

  /// The output directory when the build log was written, where that is known.
  std::string out;
  /// The build log file's own stamp when it was read.
  std::optional<Stamp> read_at;
};

aot::Index index_of(const BuildLog& build_log);
std::string build_log_path(const std::string& out);
/// The bytes of the build log file of `out`.
std::string format_build_log(const BuildLog& build_log, const std::string& out);
/// Reads the build log of `out`. Where it is lost, it is rebuilt from the intact files that
/// aot/index.json lists.
BuildLog load_build_log(const std::string& out);

}  // namespace kjit::build
