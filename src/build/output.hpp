#pragma once

#include <string>
#include <vector>

#include "build/builder.hpp"
#include "build/output_state.hpp"
#include "build/ownership.hpp"

namespace kjit::build {

/// Brings an output directory up to date with what a build has finished. It holds the directory's
/// lock while it lives, so builds take turns only here. Every file is replaced by rename.
class OutputDirectory {
 public:
  /// Reads the build log again, since another build may have been here meanwhile.
  OutputDirectory(plan::Planner& planner, plan::Selection& selection, OutputState& state);

  /// Copies products out of the store. Returns the entries that turned out to be damaged.
  Strings install(const std::vector<VariantState>& states);
  /// Removes what is outdated, or with `prune` all that was not built now, and writes the index.
  /// Returns a row for each of the selected variants.
  std::vector<Row> commit(const std::vector<VariantState>& states, bool prune);
  /// Writes a file, relative to the directory, unless it already has these bytes. Throws where
  /// the name is taken by a file that kjit did not write.
  void write(const std::string& name, std::string_view bytes, bool executable = false);
  /// Writes one of the files that `is_foreign` knows. False where a foreign one stays in its place.
  bool offer(const std::string& name, std::string_view bytes);
  /// Removes a file that kjit wrote.
  void remove(const std::string& name);
  /// Writes the build log. Call it after all other changes.
  void save();

 private:
  struct OwnLibrary {
    std::string file;
    Digest content;
    /// The name of a variant that needs it.
    std::string user;
  };

  Row record_variant(const VariantState& state);
  /// Deals with the records that the build did not select.
  void sweep(const std::set<std::string>& selected, bool prune);
  void add_side_files(const VariantState& state, BuildLog::Record& record);
  void replace_record(const std::string& path, std::optional<BuildLog::Record> record);
  /// Throws where two of the specs' shared libraries have one name.
  void note_own_libraries(const VariantState& state);
  /// These four keep the files that artifacts need; the first three add their names to `needed`.
  void add_own_libraries(std::set<std::string>& needed);
  void add_cuda_runtime(std::set<std::string>& needed);
  void add_downloads(std::set<std::string>& needed);
  void update_runtimes();
  /// Copies a file into aot/, unless it is there.
  void copy_runtime(const std::string& source, const std::string& name, bool executable);
  /// Throws, before anything has changed, where a foreign file has a name that the build needs.
  void check_names(const std::vector<VariantState>& states);
  bool holds(const std::string& name, std::string_view bytes);
  void replace(const std::string& name, std::string_view bytes, bool executable);

  plan::Planner& planner_;
  plan::Selection& selection_;
  OutputState& state_;
  BuildLog& build_log_;
  Ownership ownership_;
  /// The artifacts, runtimes and downloads whose files this build has put in place.
  std::set<std::string> installed_;
  /// The specs' own shared libraries, by path in the AOT directory.
  std::map<std::string, OwnLibrary> own_libraries_;
};

}  // namespace kjit::build
