// Finds a Python that has Triton, and takes the identity of that Triton.
#include "compiler/triton/backend.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "util/error.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

constexpr const char* kTritonProbeScript =
#include "triton_probe.inc"
    ;
constexpr const char* kTritonRemedy =
    "run `pip install triton`, or pass --python with an interpreter that has it";

/// The variables that decide where Python and Triton find their files, with absolute paths.
Variables triton_locating_variables(const Environment& environment) {
  auto variables = nonempty_variables(environment, {"HOME", "PYTHONNOUSERSITE", "PYENV_VERSION"});
  for (const auto& name :
       concat(triton_path_variables(), {"PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE"})) {
    if (!environment.get(name).empty()) {
      variables[name] = join(environment.paths(name), ":");
    }
  }
  return variables;
}

/// Makes `disk` observe everything that decides which Triton, if any, an interpreter finds.
void observe_python(const nlohmann::json& reply, Disk& disk) {
  disk.real(reply["python"].get<std::string>());
  for (const std::string directory : reply["path"]) {
    disk.kind(path::join(directory, "triton/__init__.py"));
    disk.kind(path::join(directory, "triton.py"));
  }
  for (const std::string directory : reply["sites"]) {
    for (const auto& name : disk.is_directory(directory) ? disk.list(directory) : Strings{}) {
      if (name.ends_with(".pth")) {
        disk.digest(path::join(directory, name));
      }
    }
  }
}

class Triton final : public Backend {
 public:
  explicit Triton(Vendor vendor) : vendor_(vendor) {}

  /// Only a run tells which interpreter has Triton, so `companion` lists all the candidates.
  Location locate(const ToolChoices& choices, const Environment& environment,
                  Disk& disk) const override {
    Strings words =
        find_pythons(choices.python, environment, disk, "a Triton kernel", kTritonRemedy);
    words.push_back(hash_value(std::pair(triton_locating_variables(environment),
                                         triton_scripts_digest().hex() + kTritonProbeScript))
                        .hex());
    return {vendor_, words[0], quote_words(words),
            choices.python.empty() ? "the first Python that has it" : "--python"};
  }

  Toolchain probe(const Location& location, const Environment& environment, Workspace& workspace,
                  Disk& disk) const override {
    Strings pythons = split_words(location.companion);
    pythons.pop_back();
    const Variables variables = triton_locating_variables(environment);
    Variables extra = variables;
    extra.insert({{"PYTHONDONTWRITEBYTECODE", "1"}, {"TRITON_INTERPRET", "0"}});
    workspace.write("triton_probe.py", kTritonProbeScript);
    Strings problems;
    for (const auto& python : pythons) {
      disk.digest(python);
      workspace.write("probe", "");
      const Exit exit =
          workspace.ask({python, "triton_probe.py", target::to_string(vendor_)}, extra);
      const auto reply = nlohmann::json::parse(workspace.read("probe"), nullptr, false);
      if (!reply.is_object()) {
        problems.push_back(fmt::format("{} is unusable (status {}: {})", python, exit.status,
                                       first_error(exit.err)));
        continue;
      }
      observe_python(reply, disk);
      for (const std::string file : reply["files"]) {
        disk.digest(file);
      }
      if (const std::string problem = reply["problem"]; !problem.empty()) {
        problems.push_back(fmt::format("{} {}", python, problem));
        continue;
      }
      return describe(reply, variables, disk);
    }
    throw Error(Fault::toolchain, join(problems, "; "), kTritonRemedy);
  }

  [[nodiscard]] Strings debug_flags(bool /*debug*/) const override { return {}; }
  [[nodiscard]] Strings command(const Toolchain& toolchain, const Unit& /*unit*/) const override {
    return toolchain.driver;
  }
  std::string flag_error(const Toolchain& /*toolchain*/, const Unit& /*unit*/,
                         Workspace& /*workspace*/) const override {
    return {};
  }
  std::unique_ptr<Compilation> start(const Toolchain& /*toolchain*/, const Unit& /*unit*/,
                                     Workspace& /*workspace*/) const override {
    throw Error(Fault::usage, "Triton compiles no C++");
  }
  std::string link(const Toolchain& /*toolchain*/, const Link& /*link*/, const Strings& /*objects*/,
                   Workspace& /*workspace*/) const override {
    throw Error(Fault::usage, "Triton's code cannot be linked");
  }

 private:
  /// Makes a toolchain from the probe's reply. Its path map holds the entries of sys.path, and its
  /// features are the variables to run Triton with.
  Toolchain describe(const nlohmann::json& reply, Variables variables, Disk& disk) const {
    Toolchain toolchain;
    toolchain.vendor = vendor_;
    toolchain.version = reply["version"];
    toolchain.driver = {reply["python"].get<std::string>()};
    toolchain.archs = reply["archs"].get<Strings>();
    for (const std::string directory : reply["path"]) {
      toolchain.paths.add("site", directory);
    }
    for (const auto& [name, file] : reply["files"].get<Variables>()) {
      toolchain.gpu_files[name] = disk.digest(file).value_or(Digest{});
    }
    toolchain.gpu_files["kjit's scripts"] = triton_scripts_digest();
    for (const auto& [name, value] : reply["variables"].get<Variables>()) {
      // Triton would go on with its own ptxas, and say nothing.
      if (variables.contains(name) && real_path(variables[name]) != real_path(value)) {
        throw Error(Fault::toolchain,
                    fmt::format("{} is {}, which is no working ptxas", name, variables[name]));
      }
      variables[name] = value;
    }
    for (const auto& [name, value] : variables) {
      toolchain.features.push_back(fmt::format("{}={}", name, value));
      if (!has(triton_path_variables(), name) || contains(name, "PTXAS")) {
        continue;
      }
      for (const auto file : split(value, ":")) {
        Digest& digest = toolchain.gpu_files[name];
        digest = hash_value(std::pair(digest, disk.digest(std::string(file)).value_or(Digest{})));
      }
    }
    return toolchain;
  }

  Vendor vendor_;
};

}  // namespace

const Backend& triton_backend(Vendor vendor) {
  static const Triton cuda(Vendor::cuda);
  static const Triton rocm(Vendor::rocm);
  return vendor == Vendor::cuda ? cuda : rocm;
}

const Strings& triton_variables() {
  static const Strings names = split_words(
      "ALLOW_LHS_TMEM_LAYOUT_CONVERSION AMDGCN_ANALYZE_SMALL_TENSOR_RANGE AMDGCN_ENABLE_DUMP "
      "AMDGCN_SCALARIZE_PACKED_FOPS AMDGCN_USE_BUFFER_ATOMICS AMDGCN_USE_BUFFER_OPS "
      "DISABLE_FAST_REDUCTION DISABLE_LLVM_OPT DISABLE_MMA_V3 DISABLE_MMA_V5 DISABLE_PTXAS_OPT "
      "ENABLE_LHS_TO_TMEM LLVM_EXTRACT_DI_LOCAL_VARIABLES LLVM_IR_ENABLE_DUMP "
      "MLIR_ENABLE_DIAGNOSTICS MLIR_ENABLE_DUMP NVPTX_ENABLE_DUMP PTXAS_OPTIONS "
      "STORE_TMEM_TO_GLOBAL_BYPASS_SMEM TRITON_ALLOW_NON_CONSTEXPR_GLOBALS "
      "TRITON_CONSAN_INIT_ALLOCATIONS TRITON_DEBUG TRITON_DEFAULT_FP_FUSION "
      "TRITON_DISABLE_LINE_INFO TRITON_ENABLE_ASAN TRITON_ENABLE_EXPERIMENTAL_CONSAN "
      "TRITON_F32_DEFAULT TRITON_FORCE_DISABLE_FP_FUSION TRITON_HIP_USE_ASYNC_COPY "
      "TRITON_HIP_USE_BLOCK_PINGPONG TRITON_HIP_USE_COEXEC_SCHEDULER "
      "TRITON_HIP_USE_EXPERT_SCHEDULING TRITON_HIP_USE_IN_THREAD_TRANSPOSE "
      "TRITON_INSTRUMENTATION_MODE TRITON_PREFER_TMEM_16x256_LAYOUT");
  return names;
}

const Strings& triton_path_variables() {
  static const Strings names = split_words(
      "LLVM_PASS_PLUGIN_PATH TRITON_AMD_CODEGEN_PATH TRITON_LIBDEVICE_PATH TRITON_PLUGIN_PATHS "
      "TRITON_PTXAS_BLACKWELL_PATH TRITON_PTXAS_PATH");
  return names;
}

}  // namespace kjit::compiler
