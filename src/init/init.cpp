#include "init/init.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "aot/index.hpp"
#include "target/choose.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/log.hpp"
#include "util/path.hpp"

namespace kjit::init {
namespace {

void check_options(const InitOptions& options, bool json) {
  if (options.starter &&
      (!options.paths.empty() || !options.from.empty() || options.each || options.device)) {
    throw Error(Fault::usage, "--starter goes with no files, --from, --each or --device");
  }
  if (!std::ranges::all_of(options.name, [](char c) { return is_word(c) || c == '-'; })) {
    throw Error(Fault::usage, "--name may have only letters, digits, _ and -");
  }
  if (options.output.empty() || (options.output == "-" && (options.starter || json))) {
    throw Error(Fault::usage, "-o needs the name of a file");
  }
}

/// The result has no specs where the starter project is to be written instead.
NewManifest make_manifest(InitOptions options, Disk& disk) {
  if (options.paths.size() == 1 && options.from.empty() &&
      path::name(options.paths[0]) == "compile_commands.json") {
    options.from = std::exchange(options.paths, {})[0];
  }
  NewManifest manifest;
  if (!options.from.empty()) {
    const std::string from = path::absolute(options.from);
    manifest = from_commands(disk.is_directory(from) ? from + "/compile_commands.json" : from,
                             options, disk);
  } else if (options.starter ||
             (options.paths.empty() && !options.each && !options.device && options.output != "-" &&
              std::ranges::none_of(project_files(options.top, disk), is_gpu_source))) {
    return {};
  } else {
    options.paths = options.paths.empty() ? Strings{"."} : options.paths;
    manifest = from_sources(options, disk);
  }
  const std::string first = manifest.specs[0].name;
  for (auto& spec : manifest.specs) {
    if (!options.name.empty() && spec.name != first) {
      throw Error(Fault::usage,
                  fmt::format("--name is for one spec, and there are {} and {}", first, spec.name),
                  "name the files of one");
    }
    spec.name = options.name.empty() ? spec.name : options.name;
  }
  return manifest;
}

std::string next_command(const std::string& file, const NewManifest& manifest, const Strings& lists,
                         const Environment& environment) {
  Strings words{"kjit", "build", file};
  Archs archs = lists.empty() ? manifest.archs : target::given_archs(lists);
  if (archs.empty() && environment.get("KJIT_ARCH").empty() && target::present_gpus().empty()) {
    for (const auto& spec : manifest.specs) {
      add_once(archs, Arch{spec.vendors[0] == Vendor::rocm ? "gfx942" : "sm_90"});
    }
    archs = archs.empty() ? Archs{{"sm_90"}} : archs;
  }
  if (!archs.empty()) {
    append(words, {"--arch", join(target::names_of(archs), ",")});
  }
  return quote_words(words);
}

}  // namespace

std::string init_project(InitOptions options, const Strings& archs, bool json,
                         const Environment& environment) {
  check_options(options, json);
  Disk disk;
  options.top = disk.real(path::absolute("."));
  const std::string home = path::parent(options.output);
  const NewManifest manifest = make_manifest(options, disk);
  std::map<std::string, std::string> texts;
  if (manifest.specs.empty()) {
    texts = starter_project(options.name.empty() ? "scale" : options.name);
  } else {
    texts[""] = format_manifest(manifest, disk.real(path::absolute(home)), options.top);
  }
  for (const auto& note : manifest.notes) {
    log::info("note: {}", note);
  }
  if (options.output == "-") {
    return texts.at("");
  }
  const std::string next = next_command(options.output, manifest, archs, environment);
  Strings files;
  for (const auto& text : texts) {
    files.push_back(text.first.empty() ? options.output : path::tidy(path::join(home, text.first)));
    if (!options.force && stamp_of_entry(files.back())) {
      throw Error(Fault::usage, files.back() + " exists already",
                  "pass --force to replace it, or -o with another name");
    }
  }
  auto file = files.begin();
  for (const auto& text : texts) {
    write_file(path::absolute(*file++), text.second);
  }
  const nlohmann::ordered_json row{
      {"version", 1}, {"files", files}, {"notes", manifest.notes}, {"next", next}};
  return json ? aot::dump_json(row) + "\n"
              : fmt::format("wrote {}\nnext: {}\n", join(files, " and "), next);
}

}  // namespace kjit::init
