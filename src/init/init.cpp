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

void check_init_flags(const InitOptions& flags, bool json) {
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
std::optional<Draft> draft_for(InitOptions flags, Disk& disk) {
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

std::string next_command(const std::string& manifest, const Draft& draft, const Strings& lists,
                         const Environment& environment) {
  Strings words{"kjit", "build", manifest};
  Archs archs =
      lists.empty() ? draft.archs : target::choose_archs(lists, environment, target::present_gpus);
  if (archs.empty() && environment.get("KJIT_ARCH").empty() && target::present_gpus().empty()) {
    for (const auto& spec : draft.specs) {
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

std::string init_project(InitOptions flags, const Strings& archs, bool json,
                         const Environment& environment) {
  check_init_flags(flags, json);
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
    return texts.at("");
  }
  const std::string next =
      next_command(flags.manifest, draft.value_or(Draft{}), archs, environment);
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
  return json ? aot::dump_json(
                    {{"version", 1}, {"files", files}, {"notes", notes}, {"next", next}}) +
                    "\n"
              : fmt::format("wrote {}\nnext: {}\n", join(files, " and "), next);
}

}  // namespace kjit::init
