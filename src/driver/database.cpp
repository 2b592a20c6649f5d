#include "driver/database.hpp"

#include "report/compile_commands.hpp"
#include "util/log.hpp"
#include "util/path.hpp"

namespace kjit::driver {

Database make_database(const Request& request, const Strings& archs, const std::string& out,
                       const cache::CachePlaces& cache, bool exact, Environment& environment) {
  const std::string directory = path::absolute(out);
  build::BuildLog build_log = build::load_build_log(directory);
  if (request.manifests.empty() && build_log.request.manifests.empty()) {
    throw Error(Fault::usage, "there is no build in " + directory, "name manifests, or pass --out");
  }
  environment.fall_back_on(build_log.variables);
  Progress progress;
  plan::Planner planner(plan::request_or_last(request, archs, build_log.request, environment),
                        directory, cache, environment);
  build::OutputState state(planner, std::move(build_log));
  plan::Selection selection(planner);
  const build::BuildOptions options{
      .keep_going = true,
      .in_process = true,
      .remote = environment.get("KJIT_REMOTE"),
      .remote_read_only = is_switched_on(environment.get("KJIT_REMOTE_READ_ONLY"))};
  build::Builder builder(planner, selection.variants, options, progress);
  builder.leaves_to_others = [](const Variant& /*variant*/, const Step& step) {
    return !exec::makes_text(step);
  };
  builder.run();

  // The commands go into the build log in memory only. Generated files are written to the paths
  // that the commands name.
  build::OutputDirectory output(planner, selection, state);
  Database database;
  for (const auto& built : builder.states) {
    const std::string artifact = plan::artifact_path(*built.variant, planner.request.mode);
    if (built.failure) {
      log::error("{}: {:.2000}", built.variant->name, built.failure->reason);
      database.is_complete = false;
      continue;
    }
    state.build_log.records[artifact].commands = built.resolution.commands;
    if (const auto& tree = built.resolution.tree) {
      for (const auto& [name, text] : tree->files) {
        output.write(path::join(plan::generated_directory(artifact), name), text);
      }
    }
  }
  if (exact) {
    database.text = report::format_exact_commands(state);
  } else if (!report::write_compile_commands(planner, state, output)) {
    throw build::in_the_way(path::join(out, build::kDatabaseFile));
  }
  return database;
}

}  // namespace kjit::driver
