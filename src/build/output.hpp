#pragma once

#include <string>
#include <vector>

#include "base/lock.hpp"
#include "build/builder.hpp"

namespace kjit {

/// Brings an output directory up to date with what a build has finished. It holds the directory's
/// lock while it lives, so builds take turns only here. Every file is replaced by rename.
class OutputDirectory {
 public:
  /// Reads the ledger again, since another build may have been here meanwhile.
  explicit OutputDirectory(Project& project);

  /// Copies products out of the store. Returns the entries that turned out to be damaged.
  Strings install(const std::vector<Standing>& standings);
  /// Removes what is outdated, or with `prune` all that was not built now, and writes the index.
  /// Returns a row for each of the project's variants.
  std::vector<Row> commit(const std::vector<Standing>& standings, bool prune);
  /// Writes a file, relative to the directory, unless it already has these bytes.
  void write(const std::string& name, std::string_view bytes, bool executable = false);
  /// Writes the ledger. The last thing to do.
  void save();

 private:
  Row take_in(const Standing& standing);
  void add_side_files(const Standing& standing, Ledger::Record& record);
  void replace_record(const std::string& path, std::optional<Ledger::Record> record);
  /// These three keep the files that artifacts need; the first two add their names to `needed`.
  void add_cuda_runtime(std::set<std::string>& needed);
  void add_downloads(std::set<std::string>& needed);
  void update_runtimes();
  /// Copies a file into aot/, unless it is there.
  void copy_runtime(const std::string& source, const std::string& name, bool executable);
  void remove(const std::string& name);

  Project& project_;
  Ledger& ledger_;
  Locks lock_;
  /// The artifacts whose files are in place.
  std::set<std::string> installed_;
};

}  // namespace kjit
