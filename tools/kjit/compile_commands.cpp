#include "report/compile_commands.hpp"

#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "base/path.hpp"
#include "build.hpp"
#include "last_request.hpp"

namespace kjit {
namespace {

struct DatabaseFlags {
  Selection selection;
  bool exact = false;
};

/// Puts the standings' commands into the ledger, which is not saved, and their generated files
/// where the commands look for them. Returns how many could not be generated.
std::size_t take_commands(const std::vector<Standing>& standings, Project& project,
                          OutputDirectory& output) {
  std::size_t failed = 0;
  for (const auto& standing : standings) {
    const std::string artifact = project.describe(*standing.variant).path;
    if (standing.failure) {
      log::error("{}: {:.2000}", standing.variant->name, standing.failure->reason);
      ++failed;
      continue;
    }
    project.ledger.records[artifact].commands = standing.resolution.commands;
    if (const auto& tree = standing.resolution.tree) {
      for (const auto& [name, text] : tree->files) {
        output.write(path::join(generated_directory(artifact), name), text);
      }
    }
  }
  return failed;
}

int database_command(const CommonOptions& common, const DatabaseFlags& flags,
                     Environment& environment) {
  const std::string out = path::absolute(common.out);
  Ledger ledger = load_ledger(out);
  if (flags.selection.manifests.empty() && ledger.request.manifests.empty()) {
    throw Error(Fault::usage, "there is no build in " + out, "name manifests, or pass --out");
  }
  environment.fall_back_on(ledger.variables);
  Request request = request_or_last(common, flags.selection, ledger.request, environment);
  std::optional<Progress> progress(std::in_place);
  Project project(std::move(request), out, std::move(ledger),
                  choose_cache(common.cache_dir, common.cache_layers, environment), environment);
  BuildOptions options = options_from({}, environment);
  options.keep_going = true;
  options.in_process = true;
  Builder builder(project, options, *progress);
  builder.leaves_to_others = [](const Variant& /*variant*/, const Action& action) {
    return !makes_text(action);
  };
  builder.run();
  progress.reset();

  OutputDirectory output(project);
  const std::size_t failed = take_commands(builder.standings, project, output);
  if (flags.exact) {
    print_result(format_exact_commands(project));
  } else {
    const std::string file = path::join(common.out, kDatabaseFile);
    if (!write_compile_commands(project, output)) {
      throw in_the_way(file);
    }
    print_result((common.json ? dump_json({{"path", file}}) : file) + "\n");
  }
  return failed > 0 ? 1 : 0;
}

Subcommand describe_database() {
  const auto flags = std::make_shared<DatabaseFlags>();
  Options options{{"SPEC", "", "Manifest files; without any, those of the last build",
                   &flags->selection.manifests},
                  {"--exact", "", "Print the real compilers' commands instead", &flags->exact}};
  append(options, selection_options(flags->selection));
  return {"compile-commands",
          "Write compile_commands.json for an editor, without compiling",
          {"kjit compile-commands specs/*.json --arch sm_90a",
           "kjit compile-commands --exact > commands.json"},
          options,
          [flags](const CommonOptions& common, Environment& environment) {
            return database_command(common, *flags, environment);
          }};
}

const Registration database_registration(56, describe_database);

}  // namespace
}  // namespace kjit
