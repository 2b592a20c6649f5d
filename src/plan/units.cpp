#include "plan/units.hpp"

#include <fmt/format.h>

#include "base/path.hpp"
#include "toolchain/directives.hpp"
#include "toolchain/libraries.hpp"
#include "toolchain/macros.hpp"

namespace kjit {
namespace {

/// An #include cannot spell these, and depfiles garble them.
bool needs_alias(std::string_view name) {
  return name.ends_with(' ') || contains(name, "??") ||
         std::ranges::any_of(name, [](unsigned char c) {
           return c < ' ' || c > '~' || c == '"' || c == '\\' || c == ':';
         });
}

void add_flags(Key& key, Dialect dialect, const Flags& flags) {
  key.add("flags", quote_words(without_macros(dialect, flags.args)));
  key.add("defines", quote_words(macros_in(dialect, flags.args)));
  key.add("flag meanings", quote_words(flags.meanings));
  for (const auto& file : flags.files) {
    key.add("file " + file.path, file.digest.hex());
  }
}

Strings flags_to_show_host_code(Language language, Vendor vendor) {
  const Strings host{"-O0",
                     "-g0",
                     "-fno-lto",
                     "-ffunction-sections",
                     "-fdata-sections",
                     "-fmerge-constants",
                     "-fvisibility=default",
                     "-U_FORTIFY_SOURCE",
                     "-w"};
  if (dialect_of(language, vendor) == Dialect::nvcc) {
    return {"-Xcompiler=" + join(host, ",")};
  }
  Strings flags = host;
  if (language == Language::gpu) {
    flags.emplace_back("--cuda-host-only");
  }
  return flags;
}

/// Line tables hold real paths, so such a unit is another one in another place.
std::string places_in_line_tables(const Action& action, const Module& module) {
  Strings places;
  for (const auto& root : action.roots.items) {
    places.push_back(root.name == kGeneratedRoot ? lasting_directory(module.store, *module.tree)
                                                 : root.path);
  }
  return quote_words(places);
}

}  // namespace

std::string lasting_directory(const std::string& store, const Tree& tree) {
  return fmt::format("{}/files/sources/{}", store, hash_value(tree.files).hex());
}

Action start_action(const Module& module, Action::Kind kind, const std::string& what,
                    const std::string& detail) {
  const Variant& variant = module.variant;
  Action action;
  action.kind = kind;
  action.vendor = variant.vendor;
  action.engine = variant.engine;
  action.roots = module.tools.toolchain.roots;
  action.plain = module.mode.plain;
  const bool per_arch = variant.spec->output == Output::device || module.mode.split_archs;
  Goal& goal = action.goals.emplace_back();
  goal.key = new_key(what);
  goal.key.add("host compiler", module.tools.host_identity);
  goal.key.add("environment", module.tools.variables);
  goal.label = variant.name + (per_arch ? " (" + variant.archs[0].name + ")" : "") +
               (detail.empty() ? "" : ": " + detail);
  goal.names = {variant.name, variant.spec->name};
  const std::string archs = join(names_of(variant.archs), " ");
  action.history = {hash(goal.label + archs),
                    hash(fmt::format("{} {} {}", variant.spec->name, detail, archs))};
  return action;
}

std::string Input::name() const { return path::name(generated.empty() ? path : generated); }

std::string ActionMaker::text_of(const Input& input, const Module& module) {
  return input.generated.empty() ? disk_.read(input.path) : module.tree->files.at(input.generated);
}

const Strings& ActionMaker::direct_includes(const Digest& content,
                                            const std::function<std::string()>& read) {
  const auto [entry, is_new] = includes_.try_emplace(content);
  for (const auto& mention :
       is_new ? scan_directives(read()).mentions : std::vector<Directives::Mention>{}) {
    if (mention.use == Directives::Use::include) {
      entry->second.push_back(mention.name);
    }
  }
  return entry->second;
}

bool ActionMaker::tree_includes_from(const Module& module, const std::string& directory) {
  return module.tree && std::ranges::any_of(module.tree->files, [&](const auto& file) {
           return std::ranges::any_of(
               direct_includes(hash(file.second), [&] { return file.second; }),
               [&](const std::string& name) {
                 return !module.tree->files.contains(name) &&
                        disk_.is_file(path::join(directory, name));
               });
         });
}

std::string ActionMaker::preamble(const Input& input, const Module& module,
                                  const std::string& logical) {
  std::string text;
  for (const auto& directive : leading_directives(text_of(input, module))) {
    const auto header = included_by(directive);
    const std::string name(header.starts_with('"') ? header.substr(1, header.size() - 2) : "");
    const bool is_beside = !name.empty() && input.generated.empty() &&
                           disk_.is_file(path::join(path::parent(input.path), name));
    // In the merged unit, such a name would lead into one of the compiler's logical directories.
    if (!is_beside && is_root_name(root_of(name)) && contains(name, "/")) {
      return {};
    }
    text += is_beside ? fmt::format("#include \"{}\"\n", path::join(path::parent(logical), name))
                      : directive + "\n";
  }
  return text;
}

Flags ActionMaker::read_flags(const Module& module, const std::vector<std::size_t>& members,
                              Roots& roots, const Strings& beside) {
  const Variant& variant = module.variant;
  const Language language = module.inputs[members[0]].language;
  const bool is_gpu = language == Language::gpu || language == Language::ptx;
  FlagReader reader(dialect_of(language, variant.vendor), path::parent(variant.spec->manifest),
                    module.tools.toolchain, environment_, roots, disk_);
  reader.add_base(module.mode.debug ? Strings{"-std=c++17", "-O0"}
                                    : Strings{"-std=c++17", "-O3", "-DNDEBUG"});
  if (module.mode.debug || module.mode.line_info) {
    reader.add_base(is_gpu
                        ? backend_for(variant.vendor, variant.engine).debug_flags(module.mode.debug)
                        : Strings{module.mode.debug ? "-g" : "-g1"});
  }
  reader.add_leading_environment();
  for (const auto& directory : beside) {
    reader.add_directory("-iquote", {directory});
  }
  if (module.tree) {
    reader.add_generated(module.tree_directory);
  }
  reader.add_directories(variant.include_flags);
  for (const auto& directory : module.pinned_directories) {
    reader.add_directory("-I", {directory});
  }
  reader.add(is_gpu ? variant.gpu_flags : variant.host_flags);
  reader.add(variant.defines);
  for (const auto member : members) {
    if (member == members[0] || variant.spec->output == Output::device) {
      reader.add(module.inputs[member].flags);
    }
  }
  reader.add_trailing_environment(is_gpu ? Language::gpu : language);
  if (module.shows_host_code) {
    reader.add(flags_to_show_host_code(language, variant.vendor));
  }
  Flags flags = reader.finish();
  // nvcc would put its own -O after the one for the host compiler.
  if (module.shows_host_code && dialect_of(language, variant.vendor) == Dialect::nvcc) {
    flags.args = words_where(parse_arguments(Dialect::nvcc, flags.args), [](const Argument& flag) {
      return flag.role != Argument::Role::optimisation;
    });
    flags.places.assign(flags.args.size(), nullptr);
  }
  return flags;
}

bool ActionMaker::asks_for_device_linking(const Module& module) {
  for (std::size_t i = 0; i < module.inputs.size(); ++i) {
    const Input& input = module.inputs[i];
    const bool is_like_last = i > 0 && input.flags.empty() && module.inputs[i - 1].flags.empty() &&
                              module.inputs[i - 1].language == Language::gpu;
    if (Roots roots; input.language == Language::gpu && !is_like_last &&
                     read_flags(module, {i}, roots, {}).relocatable) {
      return true;
    }
  }
  return false;
}

Action ActionMaker::compile(const Module& module, const std::vector<std::size_t>& members,
                            Unit::Product product) {
  const Variant& variant = module.variant;
  const Input& first = module.inputs[members[0]];
  const bool is_device_code = product == Unit::Product::device_code;
  const std::string detail =
      is_device_code
          ? ""
          : first.name() +
                (members.size() > 1 ? fmt::format(" and {} more", members.size() - 1) : "");
  const auto* what = is_device_code                     ? "device code"
                     : product == Unit::Product::object ? "object"
                                                        : "relocatable device code";
  Action action = start_action(module, Action::Kind::compile, what, detail);
  action.tree = module.tree;
  action.merged = members.size() > 1 && !is_device_code;
  Key& key = action.goals[0].key;
  Unit& unit = action.unit;
  unit.product = product;
  unit.language = first.language;
  unit.dialect = dialect_of(first.language, variant.vendor);

  // A file that is not compiled where it lies must still find the headers beside it.
  Strings beside;
  Strings identity;
  for (const auto member : members) {
    const Input& input = module.inputs[member];
    const bool on_disk = input.generated.empty();
    const std::string root = on_disk ? action.roots.add("src", disk_.real(path::parent(input.path)))
                                     : std::string(kGeneratedRoot);
    const bool aliased = on_disk && needs_alias(input.name());
    const std::string logical = aliased
                                    ? action.roots.add("file", input.path)
                                    : path::join(root, on_disk ? input.name() : input.generated);
    if (!input.path.empty() &&
        (aliased || !on_disk || tree_includes_from(module, path::parent(input.path)))) {
      add_once(beside, path::parent(input.path));
    }
    const auto digest =
        on_disk ? disk_.digest(input.path) : hash(module.tree->files.at(input.generated));
    if (!digest) {
      throw Error(Fault::usage,
                  fmt::format("{}: cannot read the source {}", variant.name, input.path));
    }
    unit.sources.push_back(logical);
    action.known.push_back({Fact::Is::content, logical, *digest});
    // Otherwise all variants that differ in such a header alone would be entries of one key.
    for (const auto& name : module.tree
                                ? direct_includes(*digest, [&] { return text_of(input, module); })
                                : Strings{}) {
      if (const auto header = module.tree->files.find(name); header != module.tree->files.end()) {
        action.known.push_back(
            {Fact::Is::content, path::join(kGeneratedRoot, name), hash(header->second)});
      }
    }
    if (action.merged && !variant.unity->apart.empty()) {
      unit.preambles.push_back(preamble(input, module, logical));
    }
    append(identity, {logical, std::to_string(input.namesakes)});
    for (const auto& flag : input.flags) {
      identity.push_back(flag.value.starts_with("-D") ? flag.value : "");
    }
  }
  Flags flags = read_flags(module, members, action.roots, beside);
  for (const auto& fact : action.known) {
    key.add("file " + fact.path, fact.digest.hex());
  }
  add_flags(key, unit.dialect, flags);
  append(action.known, flags.files);
  unit.flags = std::move(flags.args);
  action.flag_places = std::move(flags.places);
  unit.line_info = flags.line_info;
  unit.id = hash_value(identity);
  if (action.merged) {
    unit.apart = variant.unity->apart;
  }
  key.add("sources", quote_words(unit.sources));
  if (unit.line_info) {
    key.add("places of the sources", places_in_line_tables(action, module));
  }
  key.add("module id", unit.id.hex());
  key.add("names kept apart", join(unit.apart, " ") + join(unit.preambles, ""));
  key.add("plain", module.mode.plain ? "yes" : "");
  key.add("language", unit.language == Language::c     ? "c"
                      : unit.language == Language::cxx ? "c++"
                      : unit.language == Language::ptx ? "ptx"
                                                       : "gpu");
  if (unit.language == Language::c || unit.language == Language::cxx) {
    key.add("toolkit headers",
            join(module.tools.toolchain.include_dirs, " ") + " " + to_string(variant.vendor));
    return action;
  }

  unit.archs = first.archs;
  unit.relocatable = module.relocatable;
  key.add("toolchain", module.tools.gpu_identity);
  key.add("architectures", join(names_of(unit.archs), " "));
  key.add("device linking", unit.relocatable ? "yes" : "");
  if (is_device_code) {
    if (!variant.kernels.empty() && !unit.line_info && !module.mode.plain && !unit.relocatable &&
        !unit.archs[0].is_ptx() &&
        (variant.engine == Engine::rtc || !makes_warnings_errors(unit.dialect, unit.flags))) {
      action.batch = key.digest();
      unit.may_batch = true;
    }
    action.goals[0].arguments = variant.kernels;
  } else if (std::ranges::find(module.inputs, Language::gpu, &Input::language) ==
             module.inputs.begin() + static_cast<std::ptrdiff_t>(members[0])) {
    unit.kernels = variant.kernels;
  }
  key.add("kernels", join(is_device_code ? variant.kernels : unit.kernels, "\n"));
  return action;
}

Action ActionMaker::link(const Module& module,
                         const std::vector<std::shared_ptr<const Stored>>& objects) {
  const Variant& variant = module.variant;
  const Toolchain& toolchain = module.tools.toolchain;
  Action action =
      start_action(module, Action::Kind::link,
                   variant.spec->output == Output::device ? "device link" : "link", "link");
  FlagReader reader(Dialect::gnu, path::parent(variant.spec->manifest), toolchain, environment_,
                    action.roots, disk_);
  reader.add(variant.link_flags);
  reader.add_link_environment();
  Flags flags = reader.finish();
  Strings run_paths = resolve_libraries(flags, toolchain, action.roots, disk_);
  append(run_paths, toolchain.run_paths);
  if (!module.stays_here) {
    run_paths.clear();
  }
  Key& key = action.goals[0].key;
  add_flags(key, Dialect::gnu, flags);
  key.add("run paths", quote_words(run_paths));
  key.add("allowed symbols", quote_words(variant.allow_undefined));
  action.known = flags.files;
  const bool has_device_code = std::ranges::any_of(module.inputs, [](const Input& input) {
    return input.language == Language::gpu || input.language == Language::ptx;
  });
  action.link = {variant.spec->output,    std::move(flags.args),
                 variant.archs,           module.relocatable && has_device_code,
                 variant.allow_undefined, std::move(run_paths)};
  Strings digests;
  for (const auto& object : objects) {
    digests.push_back(object->entry.payload.hex());
    action.objects.push_back({object->path, {}});
    action.objects.back().entry.payload = object->entry.payload;
  }
  key.add("objects", join(digests, " "));
  Strings runtime = toolchain.library_dirs;
  append(runtime, {toolchain.runtime, to_string(variant.vendor)});
  key.add("runtime", quote_words(runtime));
  if (action.link.links_device_code) {
    key.add("toolchain", module.tools.gpu_identity);
    key.add("architectures", join(names_of(variant.archs), " "));
  }
  return action;
}

void ActionMaker::identify(Action& action) {
  Goal& goal = action.goals[0];
  std::string place = action.tree ? hash_value(action.tree->files).hex() : "";
  // Projects that compile one file against headers of their own should not queue for each other.
  std::string neighbours = place;
  for (const auto& root : action.roots.items) {
    if (root.name == kGeneratedRoot || is_toolchain_root(root.name)) {
      continue;
    }
    place.append(root.path).push_back('\0');
    for (const auto& source : action.known) {
      const std::string file = action.roots.resolve(source.path);
      if (!has(action.unit.sources, source.path) || root_of(source.path) == kGeneratedRoot) {
        continue;
      }
      for (const auto& name :
           direct_includes(source.digest, [&] { return try_read_file(file).value_or(""); })) {
        neighbours += disk_.digest(path::join(root.path, name)).value_or(Digest{}).hex();
      }
    }
  }
  const std::string key = goal.key.digest().hex();
  goal.id = hash(key + place);
  goal.lock = hash(key + neighbours);
  if (action.batch) {
    action.batch = hash(action.batch->hex() + place);
  }
}

}  // namespace kjit
