#pragma once

#include <map>

#include "binary/elf.hpp"
#include "compiler/backend.hpp"

namespace kjit::compiler {

/// A library that was just linked, and the shared libraries that it leads a loader to.
class LinkedLibrary {
 public:
  /// `traced` are the files that the linker read.
  LinkedLibrary(const std::string& file, const Strings& traced, const Toolchain& toolchain,
                const Link& link, Workspace& workspace);

  /// The logical paths of those that neither the system, the toolkit nor the loading process has.
  [[nodiscard]] const Strings& own() const { return own_; }
  /// Those of them that only another library asks for.
  [[nodiscard]] const Strings& own_and_indirect() const { return indirect_; }
  /// Throws where a symbol that it or an own library needs is in none of them, and is not left to
  /// the loading process.
  void check_symbols();

 private:
  [[nodiscard]] bool is_own(const std::string& name, const std::string& file) const;
  /// Adds the libraries that the one at `file` needs, and returns the new ones' files.
  Strings add_needs(const std::string& file);

  const Toolchain& toolchain_;
  const Link& link_;
  Workspace& workspace_;
  binary::ElfFile library_;
  Strings directories_;
  /// By the name that they are asked for.
  std::map<std::string, std::string> files_;
  Strings own_;
  Strings indirect_;
  Strings runtimes_;
  /// Those that need a library which only the loading process has.
  Strings unchecked_;
};

/// Takes out of a library's run path the directories that none of `flags` names. Some compilers add
/// their own.
void drop_unasked_run_paths(std::string& library, const Strings& flags);

}  // namespace kjit::compiler
