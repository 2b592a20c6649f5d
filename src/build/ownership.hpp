#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "util/error.hpp"
#include "util/lock.hpp"

// An output directory may be shared with the user and with other tools. Names here are relative
// to it.

namespace kjit::build {

/// Knows which files of an output directory are kjit's, and holds the directory's lock while it
/// lives. A name enters .kjit/written before its file is made, so that a killed build leaves no
/// file that the next would take for somebody else's.
class Ownership {
 public:
  explicit Ownership(std::string out);

  /// Throws where something that kjit did not write has this name.
  void check(const std::string& name);
  /// Checks the name, and notes that kjit is about to write the file.
  void claim(const std::string& name);
  /// Removes a file that kjit wrote, and the directories that this leaves empty.
  void remove(const std::string& name);

 private:
  /// Whether kjit wrote a file of this name, whatever has happened to its bytes since.
  bool has_written(const std::string& name);
  void adopt_unlisted_files();
  std::set<std::string>& names();
  void note(char change, const std::string& name);

  std::string out_;
  std::string journal_path_;
  Locks lock_;
  Descriptor journal_;
  std::optional<std::set<std::string>> names_;
  /// What the build log and the index list.
  std::optional<std::set<std::string>> listed_;
};

Error in_the_way(const std::string& file);
void warn_of_foreign(const std::string& file);

/// Files whose names other tools use too. Since those may take one over at any time, each is
/// known by its text.
constexpr const char* kStatusFile = "status.json";
constexpr const char* kDatabaseFile = "compile_commands.json";
constexpr const char* kNinjaFile = "ninja/build.ninja";

/// True where one of these files, or aot/shard.json, is there and is not kjit's.
bool is_foreign(const std::string& out, const std::string& name);
/// Brings a status, database or ninja file up to date. A foreign one stays, with a warning if users
/// read it.
void write_unless_foreign(const std::string& out, const std::string& name, std::string_view text);

}  // namespace kjit::build
