#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "aot/index.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "common.hpp"
#include "plan/draft.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

struct InitFlags {
  DraftOptions draft;
  std::string from;
  std::string manifest = "kjit.json";
  bool starter = false;
  bool force = false;
};

void check_init_flags(const InitFlags& flags, bool json) {
  const DraftOptions& draft = flags.draft;
  if (flags.starter &&
      (!draft.paths.empty() || !flags.from.empty() || draft.each || draft.device)) {
    throw Error(Fault::usage, "--starter goes with no files, --from, --each or --device");
  }
  if (!std::ranges::all_of(draft.name, [](char c) { return is_word(c) || c == '-'; })) {
    throw Error(Fault::usage, "--name may have only letters, digits, _ and -");
  }
  if (flags.manifest.empty() || (flags.manifest == "-" && (flags.starter || json))) {
    throw Error(Fault::usage, "-o needs the name of a file");
  }
}

/// Nothing where the starter project is meant.
std::optional<Draft> draft_for(InitFlags flags, Disk& disk) {
  DraftOptions& options = flags.draft;
  if (options.paths.size() == 1 && flags.from.empty() &&
      path::name(options.paths[0]) == "compile_commands.json") {
    flags.from = std::exchange(options.paths, {})[0];
  }
  Draft draft;
  if (!flags.from.empty()) {
    const std::string from = path::absolute(flags.from);
    draft = draft_from_commands(disk.is_directory(from) ? from + "/compile_commands.json" : from,
                                options, disk);
  } else if (flags.starter ||
             (options.paths.empty() && !options.each && !options.device && flags.manifest != "-" &&
              std::ranges::none_of(project_files(options.top, disk), is_gpu_source))) {
    return std::nullopt;
  } else {
    options.paths = options.paths.empty() ? Strings{"."} : options.paths;
    draft = draft_from_sources(options, disk);
  }
  const std::string first = draft.specs[0].name;
  for (auto& spec : draft.specs) {
    if (!options.name.empty() && spec.name != first) {
      throw Error(Fault::usage,
                  fmt::format("--name is for one spec, and there are {} and {}", first, spec.name),
                  "name the files of one");
    }
    spec.name = options.name.empty() ? spec.name : options.name;
  }
  return draft;
}

std::string next_command(const std::string& manifest, const Draft& draft,
                         const CommonOptions& common, const Environment& environment) {
  Strings words{"kjit", "build", manifest};
  Archs archs =
      common.archs.empty() ? draft.archs : choose_archs(common.archs, environment, present_gpus);
  if (archs.empty() && environment.get("KJIT_ARCH").empty() && present_gpus().empty()) {
    for (const auto& spec : draft.specs) {
      add_once(archs, Arch{spec.vendors[0] == Vendor::rocm ? "gfx942" : "sm_90"});
    }
    archs = archs.empty() ? Archs{{"sm_90"}} : archs;
  }
  if (!archs.empty()) {
    append(words, {"--arch", join(names_of(archs), ",")});
  }
  return quote_words(words);
}

int init_command(const CommonOptions& common, InitFlags flags, const Environment& environment) {
  check_init_flags(flags, common.json);
  Disk disk;
  const std::string top = flags.draft.top = disk.real(path::absolute("."));
  const std::string home = path::parent(flags.manifest);
  const auto draft = draft_for(flags, disk);
  const auto texts =
      draft ? std::map<std::string, std::string>{{"", format_draft(*draft,
                                                                   disk.real(path::absolute(home)),
                                                                   top)}}
            : starter_project(flags.draft.name.empty() ? "scale" : flags.draft.name);
  const Strings notes = draft ? draft->notes : Strings{};
  for (const auto& note : notes) {
    log::info("note: {}", note);
  }
  if (flags.manifest == "-") {
    print_result(texts.at(""));
    return 0;
  }
  const std::string next =
      next_command(flags.manifest, draft.value_or(Draft{}), common, environment);
  Strings files;
  for (const auto& text : texts) {
    files.push_back(text.first.empty() ? flags.manifest : path::tidy(path::join(home, text.first)));
    if (!flags.force && stamp_of_entry(files.back())) {
      throw Error(Fault::usage, files.back() + " exists already",
                  "pass --force to replace it, or -o with another name");
    }
  }
  auto file = files.begin();
  for (const auto& text : texts) {
    write_file(path::absolute(*file++), text.second);
  }
  print_result(
      common.json
          ? dump_json({{"version", 1}, {"files", files}, {"notes", notes}, {"next", next}}) + "\n"
          : fmt::format("wrote {}\nnext: {}\n", join(files, " and "), next));
  return 0;
}

Subcommand describe_init() {
  const auto flags = std::make_shared<InitFlags>();
  return {"init",
          "Write a manifest for existing sources, or a small project to start from",
          {"kjit init", "kjit init src/*.cu --name my_kernels", "kjit init kernels --device",
           "kjit init --from build/compile_commands.json"},
          {{"PATH", "", "Sources, or directories of them; default: this directory",
            &flags->draft.paths},
           {"--from", "FILE", "Take sources and flags from a compile_commands.json", &flags->from},
           {"-o,--output", "FILE", "The manifest (kjit.json); - prints it", &flags->manifest},
           {"--name", "NAME", "The spec's name", &flags->draft.name},
           {"--each", "", "A library for each GPU source", &flags->draft.each},
           {"--device", "", "A cubin or hsaco for each GPU source", &flags->draft.device},
           {"--starter", "", "The small project, even where there are sources", &flags->starter},
           {"--force", "", "Replace files that exist", &flags->force}},
          [flags](const CommonOptions& common, Environment& environment) {
            return init_command(common, *flags, environment);
          }};
}

const Registration init_registration(5, describe_init);

}  // namespace
}  // namespace kjit
