#include <unistd.h>

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "build/step.hpp"
#include "commands.hpp"

namespace kjit {
namespace {

/// An option that may be repeated takes one value each time, so that specs can follow it.
void add_list(CLI::App& command, const std::string& name, Strings& values, const std::string& kind,
              const std::string& help) {
  command
      .add_option_function<std::string>(
          name, [&values](const std::string& value) { values.push_back(value); }, help)
      ->trigger_on_parse()
      ->type_name(kind);
}

void add_common(CLI::App& command, CommonOptions& options) {
  add_list(command, "--arch", options.archs, "LIST", "Architectures, such as sm_80,sm_90a,gfx942");
  command.add_option("--out", options.out, "The output directory (kjit-out)")->type_name("DIR");
  command.add_option("--cache-dir", options.cache_dir, "The cache (KJIT_CACHE_DIR)")
      ->type_name("DIR");
  add_list(command, "--cache-layer", options.cache_layers, "DIR",
           "A further cache that is only read");
  command.add_flag("--json", options.json, "Print the result as JSON");
  command.add_flag("-v,--verbose", options.verbose, "Show reasons, commands and cached warnings");
  command.add_flag("-q,--quiet", options.quiet, "Show only warnings and errors");
}

void add_selection(CLI::App& command, Selection& selection) {
  add_list(command, "--only", selection.only, "GLOB", "Only variants or specs with such a name");
  command.add_flag("--debug", selection.debug, "No optimisation, and full debug information");
  command.add_flag("--lineinfo", selection.lineinfo, "Line tables for profilers");
  command.add_flag("--plain", selection.plain, "One ordinary compiler call for each source");
  command.add_flag("--no-unity", selection.no_unity, "Merge no sources");
  command.add_flag("--split-archs", selection.split_archs, "A library for each architecture");
  command.add_option("--nvcc", selection.nvcc, "The CUDA compiler")->type_name("PATH");
  command.add_option("--hipcc", selection.hipcc, "The HIP compiler: hipcc or clang++")
      ->type_name("PATH");
  command.add_option("--python", selection.python, "The Python for .jinja templates")
      ->type_name("PATH");
}

void add_build_flags(CLI::App& command, BuildFlags& flags) {
  command.add_option("-j,--jobs", flags.jobs, "Jobs at once (MAX_JOBS, or the usable CPUs)")
      ->type_name("N");
  command.add_option("--max-memory", flags.max_memory, "Cap on the memory of all jobs")
      ->type_name("SIZE");
  command.add_option("--time-limit", flags.time_limit, "Stop a compiler after this long")
      ->type_name("TIME");
  command.add_option("--launcher", flags.launcher, "Run compilers through ccache or sccache")
      ->type_name("PATH");
  command.add_option("--trace", flags.trace, "Write a timeline for Perfetto")->type_name("FILE");
  command.add_flag("-k,--keep-going", flags.keep_going, "Build all that can be built");
  command.add_flag("-n,--dry-run", flags.dry_run, "Say what would be built");
  command.add_flag("--force", flags.force, "Compile even what the cache has");
  command.add_flag("--prune", flags.prune, "Remove the artifacts of all other specs");
  command.add_flag("--audit", flags.audit, "Also build with --plain, and compare the two");
  command.add_flag("--write-groups", flags.write_groups,
                   "Write the unity groups into the manifests");
}

void start_log(const CommonOptions& options, const Environment& environment) {
  const Strings names{"debug", "info", "warning", "error"};
  const std::string setting = lower(environment.get("KJIT_LOG"));
  const auto named = std::ranges::find(names, setting == "warn" ? "warning" : setting);
  auto level =
      named == names.end() ? log::Level::info : static_cast<log::Level>(named - names.begin());
  level = options.verbose ? log::Level::debug : options.quiet ? log::Level::warning : level;
  log::start(level, isatty(STDERR_FILENO) != 0 && environment.get("TERM") != "dumb",
             environment.get("NO_COLOR").empty());
  if (!setting.empty() && named == names.end()) {
    log::warning("KJIT_LOG is '{}', and not one of {}", setting, join(names, ", "));
  }
}

int run(int argc, char** argv) {
  catch_interrupts();
  Environment environment = Environment::of_process();
  if (argc == 3 && std::string_view(argv[1]) == "step") {
    return serve_edge(argv[2], environment);
  }

  CLI::App app("Builds and caches GPU kernels.", "kjit");
  app.set_version_flag("--version", "kjit " KJIT_VERSION);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.require_subcommand(0, 1);
  CommonOptions common;
  Selection selection;
  BuildFlags build_flags;
  ClearFlags clear_flags;
  bool check = false;
  const auto add_names = [](CLI::App& command, const char* name, Strings& values,
                            const char* help) {
    return command.add_option(name, values, help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->type_name("");
  };

  CLI::App& build =
      *app.add_subcommand("build", "Compile what is missing and write the output directory");
  add_names(build, "SPEC", selection.manifests, "Manifest files")->required();
  add_selection(build, selection);
  add_build_flags(build, build_flags);
  CLI::App& status = *app.add_subcommand("status", "Show the state of every artifact");
  add_names(status, "SPEC", selection.manifests,
            "Manifest files; without any, those of the last build");
  add_selection(status, selection);
  status.add_flag("--check", check, "Exit with 1 unless all are ready or skipped");
  CLI::App& clear = *app.add_subcommand("clear-cache", "Remove entries from the cache");
  add_names(clear, "NAME", clear_flags.names, "Globs on the names of variants and specs");
  clear.add_option("--older-than", clear_flags.older_than, "Those unused for this long")
      ->type_name("TIME");
  clear.add_option("--max-size", clear_flags.max_size, "The least used, down to this size")
      ->type_name("SIZE");
  clear.add_option("--max-files", clear_flags.max_files, "The least used, down to so many files")
      ->type_name("N");
  for (CLI::App* command : {&app, &build, &status, &clear}) {
    add_common(*command, common);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) {
      return app.exit(error);
    }
    const bool lacks_command = app.get_subcommands().empty() && argc > 1;
    const std::string guess =
        lacks_command ? suggest(argv[1], {"build", "status", "clear-cache"}) : "";
    throw Error(Fault::usage, error.what(), guess.empty() ? "see --help" : guess);
  }
  start_log(common, environment);
  if (common.out.empty()) {
    throw Error(Fault::usage, "--out is empty");
  }
  if (build) {
    return build_command(common, selection, build_flags, environment);
  }
  if (status) {
    return status_command(common, selection, check, environment);
  }
  if (clear) {
    return clear_cache_command(common, clear_flags, environment);
  }
  throw Error(Fault::usage, "a command is needed: build, status or clear-cache", "see --help");
}

}  // namespace
}  // namespace kjit

int main(int argc, char** argv) {
  try {
    return kjit::run(argc, argv);
  } catch (const kjit::Error& error) {
    kjit::log::write(kjit::log::Level::error, error.what());
    const bool by_signal = error.fault() == kjit::Fault::interrupted && kjit::interrupted();
    return by_signal ? 128 + kjit::interrupting_signal() : static_cast<int>(error.fault());
  } catch (const std::exception& error) {
    kjit::log::write(kjit::log::Level::error, error.what());
    return 1;
  }
}
