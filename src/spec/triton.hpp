#pragma once

#include <map>
#include <string>

#include "target/arch.hpp"
#include "util/environment.hpp"

namespace kjit::spec {

/// A variant's `triton` field, rendered.
struct TritonKernel {
  /// What only Triton can judge, such as "signature" or "num_warps", each as JSON text.
  std::map<std::string, std::string> request;
  /// The dotted name to import, for a variant without a source.
  std::string module;
  /// Absolute directories to import from.
  Strings python_path;
  /// Names and absolute paths of bitcode files, in the order in which they are linked.
  std::vector<std::pair<std::string, std::string>> extern_libs;
  Variables variables;
};

/// What Triton makes for a GPU: from sm_90 on always the `a` target, and AMD code that runs
/// whatever features are switched on.
Arch triton_target(const Arch& arch);

}  // namespace kjit::spec
