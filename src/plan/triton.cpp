// The step and key of a Triton variant. What it imports is found by its step.
#include "spec/triton.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "compiler/triton/backend.hpp"
#include "plan/module.hpp"
#include "util/path.hpp"

namespace kjit::plan {
namespace {

/// Names the source, and puts the directories that it imports from first on the job's path.
void add_triton_source(const Module& module, Step& step, compiler::TritonJob& job) {
  Disk& disk = module.view.disk;
  const std::string& name = module.variant.name;
  // A generator may write the modules that its kernel imports, beside a listed source.
  const std::size_t count = module.variant.sources.empty() ? module.inputs.size() : 1;
  if (count != 1) {
    const auto what =
        fmt::format("{}: the generator wrote {} sources, and Triton takes one", name, count);
    throw Error(Fault::usage, what, R"(name the one with the kernel as "module")");
  }
  const exec::SourceFile& input = module.inputs[0];
  const bool on_disk = input.generated.empty();
  const std::string beside =
      input.path.empty() ? "" : step.paths.add("src", disk.real(path::parent(input.path)));
  job.file =
      on_disk ? path::join(beside, input.name()) : path::join(kGeneratedRoot, input.generated);
  const auto digest =
      on_disk ? disk.digest(input.path) : hash(module.tree->files.at(input.generated));
  if (!digest) {
    throw Error(Fault::usage, fmt::format("{}: cannot read the source {}", name, input.path));
  }
  step.known.push_back({Dependency::Is::content, job.file, *digest});
  if (!beside.empty()) {
    job.python_path.push_back(beside);
  }
}

/// How line tables name the spec's directories: a line for each, with its logical name and its path
/// from the manifest.
std::string places_from(const Module& module, const PathMap& paths) {
  const std::string home = path::parent(module.variant.spec->manifest);
  std::string places;
  for (const auto& root : paths.items) {
    if (std::ranges::count(module.tools.toolchain.paths.items, root.name, &Root::name) == 0) {
      const auto way =
          std::filesystem::path(root.path).lexically_relative(module.view.disk.real(home));
      places += fmt::format("{} {}\n", root.name, way.native());
    }
  }
  return places;
}

}  // namespace

Step Module::triton() const {
  const spec::TritonKernel& kernel = *variant.triton;
  Step step = exec::new_step(tools, Step::Kind::compile, "device code", step_name(""));
  step.plain = mode.plain;
  step.tree = tree;
  step.unit.product = compiler::Unit::Product::device_code;
  step.unit.language = compiler::Language::triton;
  step.unit.archs = variant.archs;

  compiler::TritonJob job{variant.archs[0].name, kernel.request, "", kernel.module};
  job.debug = mode.debug;
  if (tree) {
    step.paths.items.push_back({std::string(kGeneratedRoot), tree_directory});
    job.python_path.emplace_back(kGeneratedRoot);
  }
  if (kernel.module.empty()) {
    add_triton_source(*this, step, job);
  }
  for (const auto& directory : kernel.python_path) {
    add_once(job.python_path, step.paths.add("path", view.disk.real(directory)));
  }
  Strings libraries;
  for (const auto& [name, file] : kernel.extern_libs) {
    const std::string logical =
        path::join(step.paths.add("lib", view.disk.real(path::parent(file))), path::name(file));
    job.extern_libs.emplace_back(name, logical);
    step.known.push_back(
        {Dependency::Is::content, logical, view.disk.digest(file).value_or(Digest{})});
    libraries.push_back(fmt::format("{}={}", name, logical));
  }
  // As for the other compilers, line tables are made on request.
  job.variables["TRITON_DISABLE_LINE_INFO"] = job.debug || mode.line_info ? "0" : "1";
  if (job.debug || mode.line_info) {
    job.variables["KJIT_PLACES"] = places_from(*this, step.paths);
  }
  for (const auto& name : compiler::triton_variables()) {
    if (!view.environment.get(name).empty()) {
      job.variables[name] = view.environment.get(name);
    }
  }
  for (const auto& [name, value] : kernel.variables) {
    job.variables[name] = value;
  }

  Strings searched = job.python_path;
  std::ranges::transform(tools.toolchain.paths.items, std::back_inserter(searched), &Root::name);
  Key& key = step.goals[0].key = exec::new_key("device code");
  key.add("toolchain", tools.gpu_identity);
  key.add("environment", exec::format_variables(job.variables));
  key.add("sources", job.file + job.module);
  key.add("import path", join(searched, " "));
  key.add("extern libraries", quote_words(libraries));
  key.add("plain", mode.plain ? "yes" : "");
  exec::add_files(key, step.known);
  if (!mode.plain) {
    step.batch = key.digest();
  }
  key.add("architectures", job.arch);
  key.add("flags", job.debug ? "--debug" : "");
  for (const auto& [name, value] : job.request) {
    key.add(name, value);
  }
  // Without this field, all variants of one template would be entries of one key.
  key.add("generated files", tree ? hash_value(tree->files).hex() : "");
  step.goals[0].arguments = {wire::encode(job)};
  return step;
}

}  // namespace kjit::plan
