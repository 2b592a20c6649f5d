#pragma once

#include <string>
#include <vector>

#include "compiler/backend.hpp"

namespace kjit::compiler {

/// One call of nvcc, which can pause after preprocessing. nvcc only starts other programs, and
/// --dryrun lists them, so kjit runs that list itself and preprocesses nothing twice.
class NvccRun {
 public:
  NvccRun(const Toolchain& toolchain, Strings argv, Workspace& workspace)
      : toolchain_(toolchain), argv_(std::move(argv)), workspace_(workspace) {}

  /// The text of each pass; none where nvcc's list is not understood.
  Strings preprocess();
  /// Calls nvcc itself unless `preprocess` has run, or where it stands behind a wrapper or
  /// launcher.
  void complete();
  /// The ptxas command on the list.
  Strings ptxas();

 private:
  void read_list();

  const Toolchain& toolchain_;
  Strings argv_;
  Workspace& workspace_;
  Variables variables_;
  std::vector<Strings> commands_;
  std::string remarks_;
  bool preprocessed_ = false;
};

}  // namespace kjit::compiler
