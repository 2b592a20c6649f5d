#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/disk.hpp"
#include "spec/variant.hpp"
#include "toolchain/toolchain.hpp"

namespace kjit {

enum class Dialect : std::uint8_t { nvcc, gnu, linker };

/// A user's flags with every path made logical, so that they can be a part of a key.
struct Flags {
  Strings args;
  /// The last -D or -U of each macro, by name.
  std::map<std::string, std::string> macros;
  /// Files that the flags name, other than headers and libraries, which the compiler reports.
  std::vector<Fact> files;
  /// What the flags mean on this machine, such as the CPU behind -march=native.
  Strings meanings;
  bool line_info = false;
  bool relocatable = false;
  /// For each argument, where it was written; null for kjit's own.
  std::vector<const Place*> places;
};

/// Reads flags in order; where two contradict each other, the later one wins.
class FlagReader {
 public:
  /// Relative paths start in `directory`. The directories that flags name are added to `roots`.
  FlagReader(Dialect dialect, std::string directory, const Toolchain& toolchain,
             const Environment& environment, Roots& roots, Disk& disk);

  /// Throws Fault::usage for a flag that is kjit's to set.
  void add(const Texts& flags);
  void add(const Strings& flags);
  /// Puts the root of generated files on the include path.
  void add_generated(const std::string& directory);
  /// The flags and search paths that the environment holds for this kind of program.
  void add_leading_environment();
  void add_trailing_environment(Language language);
  Flags finish();

 private:
  struct Word {
    std::string text;
    const Place* place = nullptr;
    /// It stood in an -Xcompiler list.
    bool for_host = false;
    int depth = 0;
  };

  void read_all();
  bool read_indirection(const Word& word);
  bool read_macro(const Word& word);
  bool read_directory(const Word& word);
  void read_other(const Word& word);
  /// The value of `word` if it is one of the options, from the word itself or the next.
  std::optional<std::string> value_of(const Word& word,
                                      std::initializer_list<std::string_view> options);
  std::string directory(const std::string& written, std::string_view stem);
  std::string file(const std::string& written);
  /// Rewrites each part of an argument that names an existing file.
  std::string with_logical_files(const std::string& argument);
  void emit(const Word& word, const std::string& text);
  void add_variable(const char* name);

  Dialect dialect_;
  std::string directory_;
  const Toolchain& toolchain_;
  const Environment& environment_;
  Roots& roots_;
  Disk& disk_;
  std::deque<Word> pending_;
  std::string previous_part_;
  Flags flags_;
};

}  // namespace kjit
