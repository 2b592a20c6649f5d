// Generates a manifest from the compile_commands.json of another build system.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "init/translate.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::init {
namespace {

std::vector<Translated> read_database(const std::string& file, const Strings& wanted,
                                      NewManifest& manifest, Disk& disk) {
  std::vector<Translated> commands;
  const auto text = try_read_file(file);
  if (!text) {
    throw Error(
        Fault::usage, "cannot read " + file,
        "CMake writes it with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and ninja with -t compdb");
  }
  try {
    for (const auto& entry : nlohmann::json::parse(*text).get<std::vector<nlohmann::json>>()) {
      const std::string directory =
          path::join(path::parent(file), entry.at("directory").get<std::string>());
      const std::string source = entry.at("file");
      const std::string real = disk.real(path::tidy(path::join(directory, source)));
      const bool is_wanted = wanted.empty() || std::ranges::any_of(wanted, [&](const auto& place) {
                               return path::is_under(real, place);
                             });
      const Strings words = entry.contains("arguments")
                                ? entry["arguments"].get<Strings>()
                                : split_words(entry.at("command").get<std::string>());
      // ninja lists links and phony edges too.
      if (!is_wanted || words.empty() || !is_compiled(source)) {
        continue;
      }
      commands.push_back(translate_command(directory, source, words, manifest, disk));
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::usage,
                fmt::format("{} is no compilation database: {:.200}", file, error.what()));
  }
  return commands;
}

/// The libraries that PyTorch's own builder links an extension to. No compile command shows them.
Strings torch_link_flags(const NewSpec& spec, Disk& disk) {
  Strings directories = spec.sources[0].include_dirs;
  append(directories, spec.sources[0].system_include_dirs);
  for (const auto& directory : directories) {
    if (!directory.ends_with("/torch/include")) {
      continue;
    }
    const std::string lib = path::parent(directory) + "/lib";
    Strings flags{"-L" + lib};
    for (const char* name : {"c10", "c10_cuda", "c10_hip", "torch_cpu", "torch_cuda", "torch_hip",
                             "torch", "torch_python"}) {
      if (disk.is_file(fmt::format("{}/lib{}.so", lib, name))) {
        flags.push_back(fmt::format("-l{}", name));
      }
    }
    return flags;
  }
  return {};
}

void note_unused(const std::vector<Translated>& commands, NewManifest& manifest) {
  std::set<std::string> unused;
  for (const auto& command : commands) {
    unused.insert(command.source.path);
  }
  for (const auto& spec : manifest.specs) {
    for (const auto& source : spec.sources) {
      unused.erase(source.path);
    }
  }
  Strings names;
  std::ranges::transform(unused, std::back_inserter(names), path::name);
  if (!names.empty()) {
    manifest.notes.push_back(fmt::format("left out {} of targets without GPU code: {:.300}",
                                         plural(names.size(), "source"), join(names, ", ")));
  }
}

}  // namespace

NewManifest from_commands(const std::string& file, const InitOptions& options, Disk& disk) {
  NewManifest manifest;
  Strings wanted;
  for (const auto& given : options.paths) {
    wanted.push_back(disk.real(path::absolute(given)));
  }
  const auto commands = read_database(file, wanted, manifest, disk);
  const bool apart = options.each || options.device;
  for (const auto& command : commands) {
    if (!command.source.is_gpu) {
      continue;
    }
    const std::string own = path::name(command.source.path);
    const std::string name = apart                    ? own.substr(0, own.rfind('.'))
                             : command.target.empty() ? path::name(options.top)
                                                      : command.target;
    auto spec = std::ranges::find_if(manifest.specs, [&](const NewSpec& one) {
      return !apart && one.name == name && one.vendors[0] == command.vendor;
    });
    if (spec == manifest.specs.end()) {
      spec = manifest.specs.insert(spec, {name, {command.vendor}, options.device});
      for (const auto& other : commands) {
        if (!options.device && !other.source.is_gpu && other.target == command.target) {
          spec->sources.push_back(other.source);
        }
      }
    }
    spec->sources.push_back(command.source);
    spec->needs_device_linking |= command.relocatable && !options.device;
  }
  if (manifest.specs.empty()) {
    throw Error(Fault::usage,
                fmt::format("{} compiles no CUDA or HIP source{}", file,
                            wanted.empty() ? "" : " in " + join(options.paths, " or ")));
  }
  if (!options.device) {
    note_unused(commands, manifest);
  }
  const Strings candidates = project_files(options.top, disk);
  for (auto& spec : manifest.specs) {
    // A generator of several configurations lists a file once for each; the first one counts.
    std::ranges::stable_sort(spec.sources, {}, &NewSource::path);
    const auto duplicates = std::ranges::unique(spec.sources, {}, &NewSource::path);
    spec.sources.erase(duplicates.begin(), duplicates.end());
    for (const auto& source : spec.sources) {
      if (!disk.is_file(source.path)) {
        manifest.notes.push_back(fmt::format("{} does not exist; is it generated?", source.path));
      }
    }
    if (!spec.is_device) {
      spec.link_flags = torch_link_flags(spec, disk);
      append(spec.link_flags, scan_sources(spec, candidates, disk).libraries);
    }
  }
  if (!options.device) {
    manifest.notes.emplace_back(
        "compile commands say nothing of links, so check 'extra_ldflags', and give a target the "
        "sources of the static libraries that it uses");
  }
  manifest.archs = target::in_order(manifest.archs);
  return manifest;
}

}  // namespace kjit::init
