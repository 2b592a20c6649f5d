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
  /// One of these is empty. They and the next two are the same for all jobs of a batch.
  std::string file;
  std::string module;
  Strings python_path;
  Variables variables;
  std::vector<std::pair<std::string, std::string>> extern_libs;
  bool debug = false;
  KJIT_FIELDS(arch, request, file, module, python_path, variables, extern_libs, debug)
};

struct TritonResult {
  /// One line; empty where there is code.
  std::string error;
  bool out_of_memory = false;
  std::string log;
  Code code;
  /// What the imports read and looked for. What lies under no root has an absolute path.
  Reads reads;
};

/// Runs the jobs in one Python child, and hands each result over as soon as it is there. With a
/// `stage`, the code is that stage's text.
void run_triton(const Toolchain& toolchain, const PathMap& roots,
                const std::vector<TritonJob>& jobs, const std::string& stage, Workspace& workspace,
                const std::function<void(std::size_t, TritonResult)>& take);

/// Of the scripts that `run_triton` starts, which shape the result as the compiler does.
Digest triton_scripts_digest();

/// The variables that change what Triton makes or prints. No other reaches it unasked.
const Strings& triton_variables();
/// Those that name programs and libraries for it, which are part of the toolchain.
const Strings& triton_path_variables();

}  // namespace kjit::compiler
