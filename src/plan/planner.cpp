#include "plan/planner.hpp"

#include <fmt/format.h>

#include <numeric>

#include "base/path.hpp"
#include "plan/unity.hpp"
#include "toolchain/argument_paths.hpp"
#include "toolchain/host.hpp"

namespace kjit {
namespace {

Action new_action(Action::Kind kind, const std::string& what, const Variant& variant,
                  const std::string& detail) {
  Action action;
  action.kind = kind;
  action.vendor = variant.vendor;
  action.engine = variant.engine;
  action.goals.push_back(
      {new_key(what), {}, {}, variant.name + ": " + detail, {variant.name, variant.spec->name}});
  action.history = {hash(action.goals[0].label), hash(variant.spec->name + what)};
  return action;
}

Action generate_action(const Variant& variant, const Environment& environment, Disk& disk) {
  const Generator& generator = *variant.generator;
  Action action = new_action(Action::Kind::generate, "generate", variant, "generate");
  Key& key = action.goals[0].key;
  action.command = generator.command;
  action.roots.add("src", path::parent(variant.spec->manifest));
  for (const auto& [file, name] : generator.inputs) {
    if (const auto digest = disk.digest(file)) {
      key.add(fmt::format("generator's {} ({})", name, path::name(file)), digest->hex());
      action.known.push_back({Fact::Is::content, file, *digest});
    }
    // Its modules lie beside it, and are the spec's as much as it is.
    if (file != generator.command[0] && disk.is_file(file)) {
      action.roots.add("src", path::parent(file));
    }
  }
  // It can see where it lies, and any variable.
  key.add("generator's command", quote_words(generator.command));
  key.add("generator's directory", action.roots.items[0].path);
  key.add(kGeneratorEnvironment, environment.digest());
  return action;
}

CompileCommand command_of(const Action& action, const Toolchain& toolchain) {
  const Unit& unit = action.unit;
  const bool is_host = unit.language == Language::c || unit.language == Language::cxx;
  const bool is_nvcc = !is_host && toolchain.vendor == Vendor::cuda;
  CompileCommand command{
      action.roots.resolve(unit.sources[0]),
      is_host ? host_command(toolchain, unit)
              : backend_for(toolchain.vendor, toolchain.engine).command(toolchain, unit)};
  command.arguments = with_real_paths(unit.dialect, command.arguments, action.roots);
  if (is_nvcc && unit.language == Language::gpu && !command.file.ends_with(".cu")) {
    append(command.arguments, {"-x", "cu"});
  }
  if (unit.product != Unit::Product::object && !is_nvcc) {
    append(command.arguments, {"--cuda-device-only", "--no-gpu-bundle-output"});
  }
  append(command.arguments, {!is_nvcc || unit.product == Unit::Product::object ? "-c"
                             : unit.archs[0].is_ptx()                          ? "-ptx"
                                                                               : "-cubin",
                             command.file});
  return command;
}

Unit::Product product_of(const Module& module) {
  return module.variant.spec->output == Output::library ? Unit::Product::object
                                                        : Unit::Product::relocatable_device_code;
}

void count_namesakes(std::vector<Input>& inputs) {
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
  const Arch& arch = variant.archs[0];
  const std::string target = "." + replace_all(arch.name, ":", "_");
  std::string file = variant.filename.empty() ? variant.name + ".so" : variant.filename;
  if (variant.spec->output == Output::device) {
    file = variant.name + target +
           (variant.vendor == Vendor::rocm ? ".hsaco"
            : arch.is_ptx()                ? ".ptx"
                                           : ".cubin");
  } else if (mode.split_archs) {
    file.insert(file.size() - path::extension(file).size(), target);
  }
  return fmt::format("{}/{}/{}", to_string(variant.vendor), variant.name, file);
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

std::shared_ptr<const Stored> Planner::need(Action action, const Finder& find,
                                            Resolution& resolution) {
  auto stored = find(action);
  if (stored) {
    resolution.used.emplace_back(stored, std::move(action.roots));
  } else {
    identify(action);
    resolution.wanted.push_back(std::move(action));
  }
  return stored;
}

std::optional<std::string> Planner::need_payload(Action action, const Finder& find,
                                                 Resolution& resolution) {
  const Digest key = action.goals[0].key.digest();
  const Roots roots = action.roots;
  // Whoever is asked, only the store has payloads.
  std::optional<std::string> payload;
  need(
      std::move(action),
      [&](Action& wanted) {
        auto fetched = find(wanted) ? store_.fetch(key, {roots}) : std::nullopt;
        if (fetched) {
          payload = std::move(fetched->second);
        }
        return fetched ? fetched->first : nullptr;
      },
      resolution);
  return payload;
}

std::optional<std::string> Planner::text_of(const Rendering& rendering, const Variant& variant,
                                            const Finder& find, Resolution& resolution) {
  if (!rendering.needs_jinja) {
    return rendering.text;
  }
  Action action =
      new_action(Action::Kind::render, "render", variant, path::name(rendering.template_path));
  const std::string logical =
      action.roots.add("src", disk_.real(path::parent(rendering.template_path))) + "/" +
      path::name(rendering.template_path);
  action.known = {
      {Fact::Is::content, logical, disk_.digest(rendering.template_path).value_or(Digest{})}};
  Goal& goal = action.goals[0];
  goal.key.add("file " + logical, action.known[0].digest.hex());
  goal.key.add("parameters", rendering.text);
  goal.arguments = {rendering.template_path, rendering.text, action.known[0].digest.hex()};
  return need_payload(std::move(action), find, resolution);
}

void Planner::make_files(Module& module, const Finder& find, Resolution& resolution) {
  const Variant& variant = module.variant;
  Tree tree;
  if (const auto payload =
          variant.generator
              ? need_payload(generate_action(variant, environment_, disk_), find, resolution)
              : std::nullopt) {
    tree.files = wire::decode<decltype(tree.files)>(*payload).value_or(tree.files);
  }
  std::vector<Input> made;
  for (const auto& [name, text] : tree.files) {
    if (const auto language = language_of(name);
        language && !is_header(name) &&
        (language != Language::triton || variant.engine == Engine::triton) &&
        (language != Language::ptx || variant.spec->output == Output::device)) {
      made.push_back({"", name,
                      variant.spec->output == Output::device && language != Language::ptx &&
                              language != Language::triton
                          ? Language::gpu
                          : *language,
                      variant.archs});
    }
  }
  for (const auto& header : variant.generated) {
    tree.files[header.name] = text_of(header, variant, find, resolution).value_or("");
  }
  for (const auto& source : variant.sources) {
    Input& input = module.inputs.emplace_back(
        Input{source.path, "", source.language, source.archs, source.flags});
    if (!source.rendering) {
      continue;
    }
    input.generated = source.rendering->name;
    for (int twin = 2; tree.files.contains(input.generated); ++twin) {
      input.generated = fmt::format("{}_{}", twin, source.rendering->name);
    }
    tree.files[input.generated] =
        text_of(*source.rendering, variant, find, resolution).value_or("");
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
    module.tree = std::make_shared<const Tree>(std::move(tree));
  }
}

void Planner::add_objects(const Module& module, const std::vector<std::size_t>& members,
                          const Finder& find, Resolution& resolution,
                          std::vector<std::shared_ptr<const Stored>>& objects) {
  Action action = maker_.compile(module, members, product_of(module));
  if (members.size() == 1) {
    resolution.commands.push_back(command_of(action, module.tools.toolchain));
  }
  const auto stored = need(std::move(action), find, resolution);
  Groups parts = stored ? stored->entry.groups : Groups{};
  if (stored && parts.empty()) {
    objects.push_back(stored);
  }
  for (auto& part : parts) {
    for (auto& member : part) {
      member = members.at(member);
    }
    add_objects(module, part, find, resolution, objects);
  }
  if (parts.empty() && module.variant.unity) {
    resolution.groups.emplace_back();
  }
  for (const auto member :
       parts.empty() && module.variant.unity ? members : std::vector<std::size_t>{}) {
    resolution.groups.back().push_back(module.inputs[member].name());
    if (members.size() > 1) {
      resolution.commands.push_back(
          command_of(maker_.compile(module, {member}, product_of(module)), module.tools.toolchain));
    }
  }
}

Resolution Planner::resolve(const Variant& variant, const Mode& mode, const Finder& find) {
  Resolution resolution;
  Module module{variant, mode, toolchains_.of(variant.vendor, variant.engine)};
  module.pinned_directories = pinned.include_directories(variant);
  module.store = store_root(store_.places().writable);
  module.stays_here = stays_here;
  module.shows_host_code = shows_host_code;
  make_files(module, find, resolution);
  if (!resolution.wanted.empty()) {
    return resolution;
  }
  resolution.tree = module.tree;
  if (module.tree) {
    module.tree_directory = path::join(out_, generated_directory(artifact_path(variant, mode)));
  }

  if (variant.engine == Engine::triton) {
    resolution.product = need(maker_.triton(module), find, resolution);
    return resolution;
  }
  const bool is_library = variant.spec->output == Output::library;
  module.relocatable = variant.engine != Engine::rtc &&
                       (variant.needs_device_linking || maker_.asks_for_device_linking(module));
  const bool is_whole =
      module.inputs.size() == 1 && (!module.relocatable || variant.archs[0].is_ptx());
  if (!is_library && (is_whole || variant.engine == Engine::rtc || !variant.kernels.empty())) {
    std::vector<std::size_t> all(module.inputs.size());
    std::iota(all.begin(), all.end(), 0);
    Action action = maker_.compile(module, all, Unit::Product::device_code);
    resolution.commands.push_back(command_of(action, module.tools.toolchain));
    resolution.product = need(std::move(action), find, resolution);
    return resolution;
  }
  if (!is_library && variant.archs[0].is_ptx()) {
    throw Error(Fault::usage,
                fmt::format("{}: several sources cannot be linked into PTX", variant.name),
                "build it without +PTX");
  }
  module.relocatable = module.relocatable || !is_library;
  std::vector<std::shared_ptr<const Stored>> objects;
  for (const auto& members : first_groups(module)) {
    add_objects(module, members, find, resolution, objects);
  }
  if (!variant.embedded.empty()) {
    objects.push_back(need(maker_.embed(module), find, resolution));
  }
  if (resolution.wanted.empty()) {
    resolution.product = need(maker_.link(module, objects), find, resolution);
  }
  return resolution;
}

}  // namespace kjit
