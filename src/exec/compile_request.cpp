#include "exec/compile_request.hpp"

#include <fmt/format.h>

#include "compiler/deps/directives.hpp"
#include "compiler/macros.hpp"
#include "util/path.hpp"

namespace kjit::exec {
namespace {

using compiler::Language;
using Product = compiler::Unit::Product;

/// Whether a file name has characters that an #include cannot spell or that depfiles garble.
bool needs_alias(std::string_view name) {
  return name.ends_with(' ') || contains(name, "??") ||
         std::ranges::any_of(name, [](unsigned char c) {
           return c < ' ' || c > '~' || c == '"' || c == '\\' || c == ':';
         });
}

Strings flags_to_show_host_code(Language language, Vendor vendor) {
  Strings flags = split_words(
      "-O0 -g0 -fno-lto -ffunction-sections -fdata-sections -fmerge-constants "
      "-fvisibility=default -U_FORTIFY_SOURCE -w");
  if (compiler::dialect_of(language, vendor) == compiler::Dialect::nvcc) {
    return {"-Xcompiler=" + join(flags, ",")};
  }
  if (language == Language::gpu) {
    flags.emplace_back("--cuda-host-only");
  }
  return flags;
}

}  // namespace

std::string lasting_directory(const std::string& store, const cache::Tree& tree) {
  return fmt::format("{}/files/sources/{}", store, hash_value(tree.files).hex());
}

void add_files(Key& key, const cache::Dependencies& files) {
  for (const auto& file : files) {
    key.add("file " + file.path, file.digest.hex());
  }
}

void add_flags(Key& key, compiler::Dialect dialect, const compiler::Flags& flags) {
  key.add("flags", quote_words(compiler::without_macros(dialect, flags.args)));
  key.add("defines", quote_words(compiler::macros_in(dialect, flags.args)));
  key.add("flag meanings", quote_words(flags.machine_inputs));
  add_files(key, flags.files);
}

Step new_step(const Identified& tools, Step::Kind kind, const std::string& what, StepName name) {
  Step step{kind, tools.toolchain.vendor, tools.toolchain.engine};
  step.paths = tools.toolchain.paths;
  step.history = name.history;
  Goal& goal = step.goals.emplace_back(
      Goal{new_key(what), {}, {}, std::move(name.label), std::move(name.names)});
  goal.key.add("host compiler", tools.host_identity);
  goal.key.add("environment", tools.variables);
  return step;
}

std::string SourceFile::name() const { return path::name(generated.empty() ? path : generated); }

std::string StepMaker::text_of(const SourceFile& source, const cache::Tree* tree) {
  return source.generated.empty() ? disk_.read(source.path) : tree->files.at(source.generated);
}

const Strings& StepMaker::direct_includes(const Digest& content,
                                          const std::function<std::string()>& read) {
  const auto [entry, is_new] = includes_.try_emplace(content);
  for (const auto& mention : is_new ? compiler::scan_directives(read()).mentions
                                    : std::vector<compiler::Directives::Mention>{}) {
    if (mention.use == compiler::Directives::Use::include) {
      entry->second.push_back(mention.name);
    }
  }
  return entry->second;
}

bool StepMaker::includes_from(const cache::Tree* tree, const std::string& directory) {
  const auto is_there = [&](const std::string& name) {
    return !tree->files.contains(name) && disk_.is_file(path::join(directory, name));
  };
  const auto includes_one = [&](const auto& file) {
    const auto read = [&] { return file.second; };
    return std::ranges::any_of(direct_includes(hash(file.second), read), is_there);
  };
  return tree != nullptr && std::ranges::any_of(tree->files, includes_one);
}

std::string StepMaker::preamble(const SourceFile& source, const cache::Tree* tree,
                                const std::string& logical) {
  std::string text;
  for (const auto& directive : compiler::leading_directives(text_of(source, tree))) {
    const auto header = compiler::included_by(directive);
    const std::string name(header.starts_with('"') ? header.substr(1, header.size() - 2) : "");
    const bool is_beside = !name.empty() && source.generated.empty() &&
                           disk_.is_file(path::join(path::parent(source.path), name));
    // In the merged unit, such a name would lead into one of the compiler's logical directories.
    if (!is_beside && is_root_name(root_of(name)) && contains(name, "/")) {
      return {};
    }
    text += is_beside ? fmt::format("#include \"{}\"\n", path::join(path::parent(logical), name))
                      : directive + "\n";
  }
  return text;
}

compiler::Flags StepMaker::flags_of(const CompileRequest& request, PathMap& paths,
                                    const Strings& beside) {
  const Language language = request.sources[0].language;
  const Toolchain& toolchain = request.tools.toolchain;
  const compiler::Dialect dialect = compiler::dialect_of(language, toolchain.vendor);
  compiler::FlagReader reader(dialect, request.directory, toolchain, request.environment, paths,
                              disk_);
  reader.add_base(request.defaults);
  reader.add_leading_environment();
  for (const auto& directory : beside) {
    reader.add_directory("-iquote", {directory});
  }
  if (request.tree) {
    reader.add_generated(request.tree_directory);
  }
  reader.add_directories(request.include_directories);
  reader.add(request.arguments);
  reader.add_trailing_environment(language == Language::ptx ? Language::gpu : language);
  if (request.shows_host_code) {
    reader.add(flags_to_show_host_code(language, toolchain.vendor));
  }
  compiler::Flags flags = reader.finish();
  // nvcc would put its own -O after the one for the host compiler.
  if (request.shows_host_code && dialect == compiler::Dialect::nvcc) {
    flags.args = compiler::words_where(
        compiler::parse_arguments(compiler::Dialect::nvcc, flags.args),
        [](const compiler::Argument& flag) { return flag.role != compiler::Role::optimisation; });
    flags.places.assign(flags.args.size(), nullptr);
  }
  return flags;
}

Step StepMaker::compile(const CompileRequest& request) {
  const SourceFile& first = request.sources[0];
  const cache::Tree* tree = request.tree.get();
  const bool is_device_code = request.product == Product::device_code;
  const auto* what = is_device_code                       ? "device code"
                     : request.product == Product::object ? "object"
                                                          : "relocatable device code";
  Step step = new_step(request.tools, Step::Kind::compile, what, request.name);
  step.plain = request.plain;
  step.tree = request.tree;
  step.merged = request.sources.size() > 1 && !is_device_code;
  Key& key = step.goals[0].key;
  compiler::Unit& unit = step.unit;
  unit.product = request.product;
  unit.language = first.language;
  unit.dialect = compiler::dialect_of(first.language, step.vendor);

  // A file that is not compiled where it lies must still find the headers beside it.
  Strings beside;
  Strings identity;
  for (const auto& source : request.sources) {
    const bool on_disk = source.generated.empty();
    const std::string root = on_disk ? step.paths.add("src", disk_.real(path::parent(source.path)))
                                     : std::string(kGeneratedRoot);
    const bool aliased = on_disk && needs_alias(source.name());
    const std::string file = on_disk ? source.name() : source.generated;
    const auto logical = aliased ? step.paths.add("file", source.path) : path::join(root, file);
    if (!source.path.empty() &&
        (aliased || !on_disk || includes_from(tree, path::parent(source.path)))) {
      add_once(beside, path::parent(source.path));
    }
    const auto digest =
        on_disk ? disk_.digest(source.path) : hash(tree->files.at(source.generated));
    if (!digest) {
      throw Error(Fault::usage,
                  fmt::format("{}: cannot read the source {}", request.name.names[0], source.path));
    }
    unit.sources.push_back(logical);
    step.known.push_back({Dependency::Is::content, logical, *digest});
    // The generated headers that a source includes go into the key. Otherwise all variants that
    // differ only in such a header would be entries of one key.
    for (const auto& name : tree != nullptr
                                ? direct_includes(*digest, [&] { return text_of(source, tree); })
                                : Strings{}) {
      if (const auto header = tree->files.find(name); header != tree->files.end()) {
        step.known.push_back(
            {Dependency::Is::content, path::join(kGeneratedRoot, name), hash(header->second)});
      }
    }
    if (step.merged && !request.apart.empty()) {
      unit.preambles.push_back(preamble(source, tree, logical));
    }
    append(identity, {logical, std::to_string(source.namesakes)});
    for (const auto& flag : source.flags) {
      identity.push_back(flag.value.starts_with("-D") ? flag.value : "");
    }
  }
  compiler::Flags flags = flags_of(request, step.paths, beside);
  add_files(key, step.known);
  add_flags(key, unit.dialect, flags);
  append(step.known, flags.files);
  unit.flags = std::move(flags.args);
  step.flag_places = std::move(flags.places);
  unit.line_info = flags.line_info;
  unit.id = hash_value(identity);
  if (step.merged) {
    unit.apart = request.apart;
  }
  key.add("sources", quote_words(unit.sources));
  if (unit.line_info) {
    // Line tables hold real paths, so such a unit is another one in another place.
    Strings places;
    for (const auto& root : step.paths.items) {
      places.push_back(root.name == kGeneratedRoot ? lasting_directory(store_, *tree) : root.path);
    }
    key.add("places of the sources", quote_words(places));
  }
  key.add("module id", unit.id.hex());
  key.add("names kept apart", join(unit.apart, " ") + join(unit.preambles, ""));
  key.add("plain", request.plain ? "yes" : "");
  key.add("language", unit.language == Language::c     ? "c"
                      : unit.language == Language::cxx ? "c++"
                      : unit.language == Language::ptx ? "ptx"
                                                       : "gpu");
  if (unit.language == Language::c || unit.language == Language::cxx) {
    key.add("toolkit headers",
            join(request.tools.toolchain.include_dirs, " ") + " " + target::to_string(step.vendor));
    return step;
  }

  unit.archs = first.archs;
  unit.relocatable = request.relocatable;
  key.add("toolchain", request.tools.gpu_identity);
  key.add("architectures", join(target::names_of(unit.archs), " "));
  key.add("device linking", unit.relocatable ? "yes" : "");
  if (is_device_code && !request.kernels.empty() && !unit.line_info && !request.plain &&
      !unit.relocatable && !unit.archs[0].is_ptx() &&
      (step.engine == compiler::Engine::rtc ||
       !compiler::makes_warnings_errors(unit.dialect, unit.flags))) {
    step.batch = key.digest();
    unit.may_batch = true;
  }
  (is_device_code ? step.goals[0].arguments : unit.kernels) = request.kernels;
  key.add("kernels", join(request.kernels, "\n"));
  return step;
}

void StepMaker::identify(Step& step) {
  Goal& goal = step.goals[0];
  std::string place = step.tree ? hash_value(step.tree->files).hex() : "";
  // Projects that compile one file against headers of their own should not queue for each other.
  std::string neighbours = place;
  for (const auto& root : step.paths.items) {
    if (root.name == kGeneratedRoot || is_toolchain_root(root.name)) {
      continue;
    }
    place.append(root.path).push_back('\0');
    for (const auto& source : step.known) {
      const std::string file = step.paths.resolve(source.path);
      if (!has(step.unit.sources, source.path) || root_of(source.path) == kGeneratedRoot) {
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
  if (step.batch) {
    step.batch = hash(step.batch->hex() + place);
  }
}

}  // namespace kjit::exec
