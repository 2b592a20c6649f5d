#include "spec/triton.hpp"

#include <fmt/format.h>

#include <bit>

#include "base/path.hpp"
#include "spec/recipe.hpp"
#include "spec/schema.hpp"

namespace kjit {
namespace {

void check_triton_source(const Node& fields, const Node& triton, const Variant& variant,
                         const TritonKernel& kernel) {
  for (const char* key : {"kernels", "defines", "extra_cuda_cflags", "extra_hip_cflags"}) {
    if (!fields.children_of(key).empty()) {
      fields.find(key)->refuse(fmt::format("Triton takes no '{}'", key),
                               R"(use "function", "constants" and "options" under "triton")");
    }
  }
  if (const Node* rtc = fields.find("rtc"); rtc != nullptr && rtc->value == true) {
    rtc->refuse("NVRTC and hipRTC do not compile Triton");
  }
  const Node& sources = fields.find("sources") == nullptr ? triton : *fields.find("sources");
  const std::size_t count = variant.sources.size() + (kernel.module.empty() ? 0 : 1);
  if (count > 1 || (count == 0 && !variant.generator)) {
    sources.refuse(fmt::format(R"(a Triton kernel needs one source or a "module", not {})", count),
                   count > 1 ? "the files that it imports need not be listed" : "");
  }
  if (variant.sources.empty()) {
    return;
  }
  const std::string name = path::name(without_template_suffix(variant.sources[0].path));
  const std::string extension = path::extension(name);
  if (language_of(name) != Language::triton && extension != ".ptx") {
    sources.refuse(fmt::format("Triton cannot compile '{}'", name),
                   "it takes .py, .ttir, .ttgir, .llir, .ptx and .amdgcn");
  }
  if (!variant.sources[0].flags.empty()) {
    sources.refuse("a Triton source takes no 'flags' or 'defines'");
  }
  if (is_one_of(extension, {".py", ".ttir", ".ttgir"}) && triton.find("shared") != nullptr) {
    triton.find("shared")->refuse(fmt::format("Triton works this out for '{}'", name),
                                  "give it only for .llir, .ptx and .amdgcn");
  }
}

}  // namespace

Arch triton_target(const Arch& arch) {
  if (arch.vendor() == Vendor::rocm) {
    return {arch.processor()};
  }
  const auto number = parse_number(arch.name.substr(arch.name.find('_') + 1));
  return number && *number >= 90 ? Arch{arch.name + "a"} : arch;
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

void check_triton_variable(const Node& node) {
  if (!is_identifier(node.key)) {
    node.refuse(fmt::format("'{}' is not a variable's name", node.key));
  }
  if (has(triton_path_variables(), node.key) || node.key.starts_with("PYTHON") ||
      is_one_of(node.key, {"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"})) {
    node.refuse(fmt::format("{} chooses the toolchain, which a spec cannot", node.key),
                "set it in kjit's environment");
  }
  if (is_one_of(node.key, {"TRITON_INTERPRET", "TRITON_OVERRIDE_ARCH", "TRITON_SWAP_MIR"})) {
    node.refuse(fmt::format("with {} Triton would not compile what the spec says", node.key));
  }
}

void RecipeReader::read_triton(const Node& fields, const Scope& scope, Variant& variant) {
  const Node none{Value::object(), "", {}, fields.place};
  const Node& triton = fields.find("triton") == nullptr ? none : *fields.find("triton");
  TritonKernel kernel;
  for (const auto& member : triton.children) {
    if (is_one_of(member.key, {"signature", "constants", "options"})) {
      const Value value = renderer_.evaluate(member, scope);
      if (!value.is_object()) {
        member.refuse_type("an object");
      }
      kernel.request[member.key] = value.dump();
    } else if (member.key == "function") {
      kernel.request[member.key] = Value(print(renderer_.evaluate(member, scope))).dump();
    } else if (member.key.starts_with("num_") || member.key == "shared") {
      const std::string text = print(renderer_.evaluate(member, scope));
      const auto number = parse_number(text);
      if (!number) {
        member.refuse(fmt::format("'{}' is not a whole number", text));
      }
      if (is_one_of(member.key, {"num_warps", "num_ctas"}) && !std::has_single_bit(*number)) {
        member.refuse(fmt::format("{} is not a power of two", *number));
      }
      kernel.request[member.key] = std::to_string(*number);
    }
  }
  if (const Node* module = triton.find("module")) {
    kernel.module = print(renderer_.evaluate(*module, scope));
    if (!is_identifier(replace_all(kernel.module, ".", "_")) || kernel.module.starts_with('.')) {
      module->refuse(fmt::format("'{}' is not a module's name", kernel.module),
                     "write it as in an import statement");
    }
  }
  if (const Node* list = triton.find("python_path")) {
    for (const auto& [entry, place, is_literal] :
         expanded(list->value.is_array() ? list->children : std::vector{*list}, scope)) {
      const std::string directory = path::tidy(path::join(directory_, entry));
      if (!disk_.is_directory(directory)) {
        throw place->error(fmt::format("'{}' is no directory (looked for {})", entry, directory));
      }
      kernel.python_path.push_back(directory);
    }
  }
  for (const auto& library : triton.children_of("extern_libs")) {
    const Strings found = files(expanded(library, scope), *library.place);
    if (found.size() > 1) {
      library.refuse("this matches more than one file");
    }
    kernel.extern_libs.emplace_back(library.key, found[0]);
  }
  for (const auto& variable : triton.children_of("env")) {
    kernel.variables[variable.key] = expanded(variable, scope);
  }
  if (variant.sources.empty() && !fields.children_of("sources").empty() && !variant.generator) {
    variant.skipped = "none of its sources is for " + join(names_of(variant.archs), ", ");
    return;
  }
  check_triton_source(fields, triton, variant, kernel);
  variant.triton = std::make_shared<const TritonKernel>(std::move(kernel));
}

}  // namespace kjit
