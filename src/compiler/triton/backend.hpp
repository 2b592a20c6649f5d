#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/backend.hpp"

namespace kjit::compiler {

/// One variant for one target. All paths are logical.
struct TritonJob {
  std::string arch;
  /// The spec's fields, each as JSON text.
  std::map<std::string, std::string> request;
  /// Either `file` or `module` is empty. All jobs of a batch have the same `file`, `module`,
  /// `python_path` and `variables`.
  std::string file;
  std::string module;
  Strings python_path;
  Variables variables;
  std::vector<std::pair<std::string, std::string>> extern_libs;
  bool debug = false;
  KJIT_FIELDS(arch, request, file, module, python_path, variables, extern_libs, debug)
};

struct TritonResult {
  /// Why the job failed, in one line; empty where it succeeded.
  std::string error;
  bool out_of_memory = false;
  std::string log;
  Code code;
  /// What the imports read and looked for. What lies under no root has an absolute path.
  Reads reads;
};

/// Runs the jobs in one Python child, and hands each result over as soon as it is there. With a
/// `stage`, the code is that stage's text.
void run_triton(const Toolchain& toolchain, const PathMap& paths,
                const std::vector<TritonJob>& jobs, const std::string& stage, Workspace& workspace,
                const std::function<void(std::size_t, TritonResult)>& take);

/// The digest of the scripts that `run_triton` starts, which shape the result as a compiler does.
Digest triton_scripts_digest();

/// The variables that change what Triton makes or prints. No other reaches it unasked.
const Strings& triton_variables();
/// The variables that name programs and libraries for Triton, which are part of the toolchain.
const Strings& triton_path_variables();

}  // namespace kjit::compiler
