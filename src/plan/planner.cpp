#include "plan/planner.hpp"

#include <fmt/format.h>

#include <numeric>

#include "compiler/argument_paths.hpp"
#include "compiler/host/backend.hpp"
#include "util/path.hpp"

namespace kjit::plan {
namespace {

Step text_step(Step::Kind kind, const std::string& what, const Variant& variant,
               const std::string& detail) {
  Step step;
  step.kind = kind;
  step.vendor = variant.vendor;
  step.engine = variant.engine;
  step.goals.push_back({exec::new_key(what),
                        {},
                        {},
                        variant.name + ": " + detail,
                        {variant.name, variant.spec->name}});
  step.history = {hash(step.goals[0].label), hash(variant.spec->name + what)};
  return step;
}

Step generate_step(const Variant& variant, const Environment& environment, Disk& disk) {
  const spec::Generator& generator = *variant.generator;
  Step step = text_step(Step::Kind::generate, "generate", variant, "generate");
  Key& key = step.goals[0].key;
  step.command = generator.command;
  step.roots.add("src", path::parent(variant.spec->manifest));
  for (const auto& [file, name] : generator.inputs) {
    if (const auto digest = disk.digest(file)) {
      key.add(fmt::format("generator's {} ({})", name, path::name(file)), digest->hex());
      step.known.push_back({Dependency::Is::content, file, *digest});
    }
    // Its modules lie beside it, and are the spec's as much as it is.
    if (file != generator.command[0] && disk.is_file(file)) {
      step.roots.add("src", path::parent(file));
    }
  }
  // It can see where it lies, and any variable.
  key.add("generator's command", quote_words(generator.command));
  key.add("generator's directory", step.roots.items[0].path);
  key.add(exec::kGeneratorEnvironment, environment.digest());
  return step;
}

CompileCommand command_of(const Step& step, const Toolchain& toolchain) {
  const compiler::Unit& unit = step.unit;
  const bool is_host =
      unit.language == compiler::Language::c || unit.language == compiler::Language::cxx;
  const bool is_nvcc = !is_host && toolchain.vendor == Vendor::cuda;
  CompileCommand command{
      step.roots.resolve(unit.sources[0]),
      is_host ? compiler::host_command(toolchain, unit)
              : compiler::backend_for(toolchain.vendor, toolchain.engine).command(toolchain, unit)};
  command.arguments = compiler::with_real_paths(unit.dialect, command.arguments, step.roots);
  if (is_nvcc && unit.language == compiler::Language::gpu && !command.file.ends_with(".cu")) {
    append(command.arguments, {"-x", "cu"});
  }
  if (unit.product != compiler::Unit::Product::object && !is_nvcc) {
    append(command.arguments, {"--cuda-device-only", "--no-gpu-bundle-output"});
  }
  append(command.arguments, {!is_nvcc || unit.product == compiler::Unit::Product::object ? "-c"
                             : unit.archs[0].is_ptx()                                    ? "-ptx"
                                                                                         : "-cubin",
                             command.file});
  return command;
}

compiler::Unit::Product product_of(const Module& module) {
  return module.variant.spec->output == compiler::Output::library
             ? compiler::Unit::Product::object
             : compiler::Unit::Product::relocatable_device_code;
}

void count_namesakes(std::vector<exec::SourceFile>& inputs) {
  std::map<Strings, std::size_t> counts;
  for (auto& input : inputs) {
    Strings identity{input.name()};
    for (const auto& flag : input.flags) {
      identity.push_back(flag.value.starts_with("-D") ? flag.value : "");
    }
    input.namesakes = counts[identity]++;
  }
}

}  // namespace

std::string artifact_path(const Variant& variant, const Mode& mode) {
  if (!variant.skipped.empty()) {
    return {};
  }
  const Arch& arch = variant.archs[0];
  const std::string target = "." + replace_all(arch.name, ":", "_");
  std::string file = variant.filename.empty() ? variant.name + ".so" : variant.filename;
  if (variant.spec->output == compiler::Output::device) {
    file = variant.name + target +
           (variant.vendor == Vendor::rocm ? ".hsaco"
            : arch.is_ptx()                ? ".ptx"
                                           : ".cubin");
  } else if (mode.split_archs) {
    file.insert(file.size() - path::extension(file).size(), target);
  }
  return fmt::format("{}/{}/{}", target::to_string(variant.vendor), variant.name, file);
}

Artifact describe(const Variant& variant, const Mode& mode) {
  Artifact artifact{variant.name,   variant.spec->name, variant.params,
                    variant.vendor, variant.archs,      artifact_path(variant, mode)};
  if (variant.params != "{}") {
    artifact.chosen = variant.chosen;
    artifact.choices = variant.spec->choices;
  }
  for (const auto& pin : variant.prebuilt) {
    add_once(artifact.downloads, pinned_path(pin));
  }
  return artifact;
}

std::string side_name(const std::string& artifact_path) {
  const std::string name = path::name(path::parent(artifact_path));
  const std::string file = path::name(artifact_path);
  const std::string stem = file.substr(0, file.size() - path::extension(file).size());
  const bool is_named_after_it = stem == name || stem.starts_with(name + ".");
  return path::join(root_of(artifact_path),
                    path::plain_name(is_named_after_it ? stem : name + "." + stem));
}

std::string generated_directory(const std::string& artifact_path) {
  return "generated/" + side_name(artifact_path);
}

std::shared_ptr<const cache::Stored> Planner::need(Step step, const Finder& finder,
                                                   Resolution& resolution) {
  auto stored = finder(step);
  if (stored) {
    resolution.used.emplace_back(stored, std::move(step.roots));
  } else {
    maker.identify(step);
    resolution.wanted.push_back(std::move(step));
  }
  return stored;
}

std::optional<std::string> Planner::need_payload(Step step, const Finder& finder,
                                                 Resolution& resolution) {
  const Digest key = step.goals[0].key.digest();
  const PathMap roots = step.roots;
  // Whoever is asked, only the store has payloads.
  std::optional<std::string> payload;
  need(
      std::move(step),
      [&](Step& wanted) {
        auto fetched = finder(wanted) ? store.fetch(key, {roots}) : std::nullopt;
        if (fetched) {
          payload = std::move(fetched->second);
        }
        return fetched ? fetched->first : nullptr;
      },
      resolution);
  return payload;
}

std::optional<std::string> Planner::text_of(const spec::Rendering& rendering,
                                            const Variant& variant, const Finder& finder,
                                            Resolution& resolution) {
  if (!rendering.needs_jinja) {
    return rendering.text;
  }
  Step step = text_step(Step::Kind::render, "render", variant, path::name(rendering.template_path));
  const std::string logical =
      step.roots.add("src", disk.real(path::parent(rendering.template_path))) + "/" +
      path::name(rendering.template_path);
  step.known = {
      {Dependency::Is::content, logical, disk.digest(rendering.template_path).value_or(Digest{})}};
  exec::Goal& goal = step.goals[0];
  goal.key.add("file " + logical, step.known[0].digest.hex());
  goal.key.add("parameters", rendering.text);
  goal.arguments = {rendering.template_path, rendering.text, step.known[0].digest.hex()};
  return need_payload(std::move(step), finder, resolution);
}

void Planner::make_files(Module& module, const Finder& finder, Resolution& resolution) {
  const Variant& variant = module.variant;
  cache::Tree tree;
  if (const auto payload =
          variant.generator
              ? need_payload(generate_step(variant, environment, disk), finder, resolution)
              : std::nullopt) {
    tree.files = wire::decode<decltype(tree.files)>(*payload).value_or(tree.files);
  }
  std::vector<exec::SourceFile> made;
  for (const auto& [name, text] : tree.files) {
    if (const auto language = spec::language_of(name);
        language && !spec::is_header(name) &&
        (language != compiler::Language::triton || variant.engine == compiler::Engine::triton) &&
        (language != compiler::Language::ptx || variant.spec->output == compiler::Output::device)) {
      made.push_back({"", name,
                      variant.spec->output == compiler::Output::device &&
                              language != compiler::Language::ptx &&
                              language != compiler::Language::triton
                          ? compiler::Language::gpu
                          : *language,
                      variant.archs});
    }
  }
  for (const auto& header : variant.generated) {
    tree.files[header.name] = text_of(header, variant, finder, resolution).value_or("");
  }
  for (const auto& source : variant.sources) {
    exec::SourceFile& input = module.inputs.emplace_back(
        exec::SourceFile{source.path, "", source.language, source.archs, source.flags});
    if (!source.rendering) {
      continue;
    }
    input.generated = source.rendering->name;
    for (int twin = 2; tree.files.contains(input.generated); ++twin) {
      input.generated = fmt::format("{}_{}", twin, source.rendering->name);
    }
    tree.files[input.generated] =
        text_of(*source.rendering, variant, finder, resolution).value_or("");
  }
  append(module.inputs, made);
  if (variant.generator && module.inputs.empty() && resolution.wanted.empty()) {
    throw variant.generator->place->error(
        "the generator wrote no source, and 'sources' names none");
  }
  if (module.inputs.size() > 1) {
    count_namesakes(module.inputs);
  }
  if (!tree.files.empty()) {
    module.tree = std::make_shared<const cache::Tree>(std::move(tree));
  }
}

void Planner::add_objects(const Module& module, const std::vector<std::size_t>& members,
                          const Finder& finder, Resolution& resolution,
                          std::vector<std::shared_ptr<const cache::Stored>>& objects) {
  Step step = maker.compile(module.request(members, product_of(module)));
  if (members.size() == 1) {
    resolution.commands.push_back(command_of(step, module.tools.toolchain));
  }
  const auto stored = need(std::move(step), finder, resolution);
  exec::Groups parts = stored ? stored->entry.groups : exec::Groups{};
  if (stored && parts.empty()) {
    objects.push_back(stored);
  }
  for (auto& part : parts) {
    for (auto& member : part) {
      member = members.at(member);
    }
    add_objects(module, part, finder, resolution, objects);
  }
  if (parts.empty() && module.variant.unity) {
    resolution.groups.emplace_back();
  }
  for (const auto member :
       parts.empty() && module.variant.unity ? members : std::vector<std::size_t>{}) {
    resolution.groups.back().push_back(module.inputs[member].name());
    if (members.size() > 1) {
      resolution.commands.push_back(command_of(
          maker.compile(module.request({member}, product_of(module))), module.tools.toolchain));
    }
  }
}

Resolution Planner::resolve(const Variant& variant) {
  return resolve(variant, request.mode, [&](const Step& step) { return find(step); });
}

Resolution Planner::resolve(const Variant& variant, const Mode& mode, const Finder& finder) {
  Resolution resolution;
  Module module{*this,
                variant,
                mode,
                toolchains.of(variant.vendor, variant.engine),
                pinned.include_directories(variant),
                stays_here,
                shows_host_code};
  make_files(module, finder, resolution);
  if (!resolution.wanted.empty()) {
    return resolution;
  }
  resolution.tree = module.tree;
  if (module.tree) {
    module.tree_directory = path::join(out, generated_directory(artifact_path(variant, mode)));
  }

  if (variant.engine == compiler::Engine::triton) {
    resolution.product = need(module.triton(), finder, resolution);
    return resolution;
  }
  const bool is_library = variant.spec->output == compiler::Output::library;
  module.relocatable = variant.engine != compiler::Engine::rtc &&
                       (variant.needs_device_linking || module.asks_for_device_linking());
  const bool is_whole =
      module.inputs.size() == 1 && (!module.relocatable || variant.archs[0].is_ptx());
  if (!is_library &&
      (is_whole || variant.engine == compiler::Engine::rtc || !variant.kernels.empty())) {
    std::vector<std::size_t> all(module.inputs.size());
    std::iota(all.begin(), all.end(), 0);
    Step step = maker.compile(module.request(all, compiler::Unit::Product::device_code));
    resolution.commands.push_back(command_of(step, module.tools.toolchain));
    resolution.product = need(std::move(step), finder, resolution);
    return resolution;
  }
  if (!is_library && variant.archs[0].is_ptx()) {
    throw Error(Fault::usage,
                fmt::format("{}: several sources cannot be linked into PTX", variant.name),
                "build it without +PTX");
  }
  module.relocatable = module.relocatable || !is_library;
  std::vector<std::shared_ptr<const cache::Stored>> objects;
  for (const auto& members : module.first_groups()) {
    add_objects(module, members, finder, resolution, objects);
  }
  if (!variant.embedded.empty()) {
    objects.push_back(need(module.embed(), finder, resolution));
  }
  if (resolution.wanted.empty()) {
    resolution.product = need(module.link(objects), finder, resolution);
  }
  return resolution;
}

}  // namespace kjit::plan
