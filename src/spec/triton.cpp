#include "spec/triton.hpp"

#include <fmt/format.h>

#include <bit>

#include "compiler/triton/backend.hpp"
#include "spec/recipe.hpp"
#include "spec/schema.hpp"
#include "util/path.hpp"

namespace kjit::spec {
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
  if (language_of(name) != compiler::Language::triton && extension != ".ptx") {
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

void check_triton_variable(const Node& node) {
  if (!is_identifier(node.key)) {
    node.refuse(fmt::format("'{}' is not a variable's name", node.key));
  }
  if (has(compiler::triton_path_variables(), node.key) || node.key.starts_with("PYTHON") ||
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
      const std::uint64_t number = whole_number(member, scope);
      if (is_one_of(member.key, {"num_warps", "num_ctas"}) && !std::has_single_bit(number)) {
        member.refuse(fmt::format("{} is not a power of two", number));
      }
      kernel.request[member.key] = std::to_string(number);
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
    kernel.extern_libs.emplace_back(library.key, one_file(library, scope));
  }
  for (const auto& variable : triton.children_of("env")) {
    kernel.variables[variable.key] = expanded(variable, scope);
  }
  if (variant.sources.empty() && !fields.children_of("sources").empty() && !variant.generator) {
    variant.skipped = "none of its sources is for " + join(target::names_of(variant.archs), ", ");
    return;
  }
  check_triton_source(fields, triton, variant, kernel);
  variant.triton = std::make_shared<const TritonKernel>(std::move(kernel));
}

}  // namespace kjit::spec
