// The action and key of a Triton variant. What it imports is found by its step.
#include "spec/triton.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "base/path.hpp"
#include "plan/units.hpp"
#include "toolchain/triton.hpp"

namespace kjit {
namespace {

/// Names the source, and puts the directories that it imports from first on the job's path.
void add_triton_source(const Module& module, Disk& disk, Action& action, TritonJob& job) {
  const std::string& name = module.variant.name;
  // A generator may write the modules that its kernel imports, beside a listed source.
  const std::size_t count = module.variant.sources.empty() ? module.inputs.size() : 1;
  if (count != 1) {
    throw Error(
        Fault::usage,
        fmt::format("{}: the generator wrote {} sources, and Triton takes one", name, count),
        R"(name the one with the kernel as "module")");
  }
  const Input& input = module.inputs[0];
  const bool on_disk = input.generated.empty();
  const std::string beside =
      input.path.empty() ? "" : action.roots.add("src", disk.real(path::parent(input.path)));
  job.file =
      on_disk ? path::join(beside, input.name()) : path::join(kGeneratedRoot, input.generated);
  const auto digest =
      on_disk ? disk.digest(input.path) : hash(module.tree->files.at(input.generated));
  if (!digest) {
    throw Error(Fault::usage, fmt::format("{}: cannot read the source {}", name, input.path));
  }
  action.known.push_back({Fact::Is::content, job.file, *digest});
  if (!beside.empty()) {
    job.python_path.push_back(beside);
  }
}

/// How line tables name the spec's directories: a line for each, with its logical name and its path
/// from the manifest.
std::string places_from(const std::string& home, const Roots& roots, const Module& module,
                        Disk& disk) {
  std::string places;
  for (const auto& root : roots.items) {
    if (std::ranges::count(module.tools.toolchain.roots.items, root.name, &Root::name) == 0) {
      places += fmt::format(
          "{} {}\n", root.name,
          std::filesystem::path(root.path).lexically_relative(disk.real(home)).native());
    }
  }
  return places;
}

}  // namespace

Action ActionMaker::triton(const Module& module) {
  const Variant& variant = module.variant;
  const TritonKernel& kernel = *variant.triton;
  Action action = start_action(module, Action::Kind::compile, "device code", "");
  action.tree = module.tree;
  action.unit.product = Unit::Product::device_code;
  action.unit.language = Language::triton;
  action.unit.archs = variant.archs;

  TritonJob job{variant.archs[0].name, kernel.request, "", kernel.module};
  job.debug = module.mode.debug;
  if (module.tree) {
    action.roots.items.push_back({std::string(kGeneratedRoot), module.tree_directory});
    job.python_path.emplace_back(kGeneratedRoot);
  }
  if (kernel.module.empty()) {
    add_triton_source(module, disk_, action, job);
  }
  for (const auto& directory : kernel.python_path) {
    add_once(job.python_path, action.roots.add("path", disk_.real(directory)));
  }
  Strings libraries;
  for (const auto& [name, file] : kernel.extern_libs) {
    const std::string logical =
        path::join(action.roots.add("lib", disk_.real(path::parent(file))), path::name(file));
    job.extern_libs.emplace_back(name, logical);
    action.known.push_back({Fact::Is::content, logical, disk_.digest(file).value_or(Digest{})});
    libraries.push_back(fmt::format("{}={}", name, logical));
  }
  // As for the other compilers, line tables are made on request.
  job.variables["TRITON_DISABLE_LINE_INFO"] = job.debug || module.mode.line_info ? "0" : "1";
  if (job.debug || module.mode.line_info) {
    job.variables["KJIT_PLACES"] =
        places_from(path::parent(variant.spec->manifest), action.roots, module, disk_);
  }
  for (const auto& name : triton_variables()) {
    if (!environment_.get(name).empty()) {
      job.variables[name] = environment_.get(name);
    }
  }
  for (const auto& [name, value] : kernel.variables) {
    job.variables[name] = value;
  }

  Strings assignments;
  for (const auto& [name, value] : job.variables) {
    assignments.push_back(fmt::format("{}={}", name, value));
  }
  Strings searched = job.python_path;
  for (const auto& root : module.tools.toolchain.roots.items) {
    searched.push_back(root.name);
  }
  Key& key = action.goals[0].key = new_key("device code");
  key.add("toolchain", module.tools.gpu_identity);
  key.add("environment", quote_words(assignments));
  key.add("sources", job.file + job.module);
  key.add("import path", join(searched, " "));
  key.add("extern libraries", quote_words(libraries));
  key.add("plain", module.mode.plain ? "yes" : "");
  for (const auto& fact : action.known) {
    key.add("file " + fact.path, fact.digest.hex());
  }
  if (!module.mode.plain) {
    action.batch = key.digest();
  }
  key.add("architectures", job.arch);
  key.add("flags", job.debug ? "--debug" : "");
  for (const auto& [name, value] : job.request) {
    key.add(name, value);
  }
  // Or the variants of one template would all be entries of one key.
  key.add("generated files", module.tree ? hash_value(module.tree->files).hex() : "");
  action.goals[0].arguments = {wire::encode(job)};
  return action;
}

}  // namespace kjit
