#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/figures.hpp"
#include "plan/project.hpp"

namespace kjit {

/// A binary that `inspect` or `embed` is asked about.
struct Subject {
  /// For a file that no index lists, only a name.
  Artifact artifact;
  /// Empty for a variant whose build failed.
  std::string file;
  /// The output directory that it was built into, where that still remembers how.
  std::string out;
};

/// One text of a stage.
struct StageText {
  /// The source, the architecture, or both.
  std::string label;
  std::string text;
};

/// Finds binaries by name or path, and reaches back to the builds that made them.
class Subjects {
 public:
  /// Names are looked for in `directories`: output or AOT directories. No `archs` means all.
  Subjects(Strings directories, Archs archs, ToolChoices tools, CachePlaces cache,
           Environment& environment);

  /// Each target is a file, a directory, or a glob on the names of variants and specs. None
  /// selects all. Throws where one selects nothing.
  std::vector<Subject> select(const Strings& targets);
  /// Whether the architecture is among those asked for.
  [[nodiscard]] bool wants(const std::string& arch) const;

  /// Checked against the index. What failed only its limits is taken from the cache.
  std::string bytes_of(const Subject& subject);
  /// With the names, and what else only the build knew, from the index.
  std::vector<Figures> figures_of(const Subject& subject, std::string_view bytes) const;
  /// Made on demand and kept in the cache. Throws Fault::usage for a stage that it lacks.
  std::vector<StageText> stage_of(const Subject& subject, const std::string& stage);
  /// Whether the sources that it was built from are at hand and unchanged.
  bool is_current(const Subject& subject);

 private:
  const std::vector<Subject>& listing(const std::string& directory);
  Subject of_file(const std::string& file);
  std::vector<Subject> of_name(const std::string& name);
  std::pair<Project&, const Variant&> origin(const Subject& subject);
  std::vector<StageText> compiled_stage(const Subject& subject, const std::string& stage);
  std::vector<StageText> stage_in_binary(const Subject& subject, const std::string& stage);
  std::string disassembler(const Subject& subject, Vendor vendor);

  Strings directories_;
  Archs archs_;
  ToolChoices tools_;
  CachePlaces cache_;
  Environment& environment_;
  Disk disk_;
  std::map<std::string, std::vector<Subject>> listings_;
  std::map<std::string, Ledger> ledgers_;
  std::map<Digest, std::unique_ptr<Project>> projects_;
};

}  // namespace kjit
