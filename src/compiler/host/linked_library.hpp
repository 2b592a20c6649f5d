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

  /// The logical paths of the project's own shared libraries: those that neither the system, the
  /// toolkit nor the loading process provides.
  [[nodiscard]] const Strings& own() const { return own_; }
  /// The members of `own` that only another shared library depends on.
  [[nodiscard]] const Strings& indirect() const { return indirect_; }
  /// Throws where the library, or a member of `own`, needs a symbol that no library defines and
  /// that is not left to the loading process.
  void check_symbols();

 private:
  [[nodiscard]] bool is_own(const std::string& name, const std::string& file) const;
  /// Adds the libraries that the one at `file` needs, and returns the new ones' files.
  Strings add_needed(const std::string& file);

  const Toolchain& toolchain_;
  const Link& link_;
  Workspace& workspace_;
  binary::ElfFile library_;
  Strings directories_;
  /// The path of each needed library, by the name in DT_NEEDED.
  std::map<std::string, std::string> files_;
  Strings own_;
  Strings indirect_;
  Strings runtimes_;
  /// Libraries whose symbols cannot be checked, since they need one that only the loading process
  /// has.
  Strings unchecked_;
};

/// Takes out of a library's run path the directories that none of `flags` names. Some compilers add
/// their own.
void drop_unasked_run_paths(std::string& library, const Strings& flags);

}  // namespace kjit::compiler
