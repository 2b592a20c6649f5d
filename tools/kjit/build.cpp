#include "base/glob.hpp"
#include "base/log.hpp"
#include "base/machine.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "build/audit.hpp"
#include "build/output.hpp"
#include "build/seal.hpp"
#include "common.hpp"
#include "report/exports.hpp"
#include "report/status.hpp"
#include "spec/write_groups.hpp"
#include "store/upkeep.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

struct BuildFlags {
  Selection selection;
  std::string jobs;
  std::string max_memory;
  std::string time_limit;
  std::string launcher;
  std::string trace;
  Strings aot;
  std::string remote;
  bool remote_read_only = false;
  bool keep_going = false;
  bool dry_run = false;
  bool force = false;
  bool prune = false;
  bool audit = false;
  bool write_groups = false;
};

BuildOptions options_from(const BuildFlags& flags, const Environment& environment) {
  /// The least memory for which another job is worth starting.
  constexpr std::uint64_t kSmallestJob = 256 * kMiB;
  constexpr std::uint64_t kMostJobs = 4096;
  const Resources machine = available_resources();
  BuildOptions options;
  options.memory = flags.max_memory.empty() ? machine.memory - machine.memory / 10
                                            : parse_size(flags.max_memory, "--max-memory");
  if (options.memory == 0 && !flags.max_memory.empty()) {
    throw Error(Fault::usage, "--max-memory must be more than 0");
  }
  const char* setting = flags.jobs.empty() ? "MAX_JOBS" : "-j";
  const std::string& jobs = flags.jobs.empty() ? environment.get(setting) : flags.jobs;
  const std::uint64_t count =
      jobs.empty() ? std::clamp<std::uint64_t>(machine.memory / kSmallestJob, 1, machine.cpus)
                   : parse_count(jobs, setting);
  if (count == 0) {
    throw Error(Fault::usage, fmt::format("{} must be at least 1", setting));
  }
  options.jobs = static_cast<unsigned>(std::min(count, kMostJobs));
  options.cores = std::min(options.jobs, machine.cpus);
  if (!flags.time_limit.empty()) {
    options.time_limit = parse_duration(flags.time_limit, "--time-limit");
  }
  if (const std::string& launcher =
          flags.launcher.empty() ? environment.get("KJIT_LAUNCHER") : flags.launcher;
      !launcher.empty()) {
    Disk disk;
    options.launcher = find_program(launcher, environment, disk);
    if (options.launcher.empty()) {
      throw Error(Fault::toolchain, fmt::format("there is no launcher '{}'", launcher));
    }
  }
  options.keep_going = flags.keep_going;
  options.force = flags.force;
  options.aot = flags.aot;
  options.remote = flags.remote.empty() ? environment.get("KJIT_REMOTE") : flags.remote;
  options.remote_read_only =
      flags.remote_read_only || !is_one_of(environment.get("KJIT_REMOTE_READ_ONLY"), {"", "0"});
  return options;
}

void replace_if_different(const std::string& out, const std::string& name, std::string_view text) {
  if (try_read_file(path::join(out, name)) != text && can_write_in(out)) {
    replace_file(path::join(out, name), text, out);
  }
}

int repeat(const Seal& seal, const std::string& out, const CachePlaces& cache, bool json) {
  for (const auto& note : seal.notes) {
    log::info("{}", note);
  }
  replace_if_different(out, "status.json", seal.status);
  replace_if_different(out, "ninja/build.ninja", Ninja::idle_text());
  add_counts(cache.writable, seal.ready, 0, {});
  print_result(json ? seal.status : seal.summary);
  return 0;
}

int dry_run(Project& project, Builder& builder, bool json) {
  const auto actions = builder.plan();
  Status status{{}, Work{}};
  std::string text;
  std::size_t missing = 0;
  auto standing = builder.standings.begin();
  for (const auto& variant : project.variants) {
    Row& row = status.rows.emplace_back(project.judge(variant));
    if (!variant.skipped.empty()) {
      continue;
    }
    if (!standing->resolution.product) {
      row = {row.artifact, row.state == State::stale ? State::stale : State::missing, "",
             standing->reason};
      text += fmt::format("{}: {}\n", row.artifact.path, row.reason);
      ++missing;
    } else if (row.state != State::ready) {
      row.reason += "; the cache has it";
    }
    ++standing;
  }
  text += fmt::format("would build {} of {}, starting with {}\n", missing,
                      plural(builder.standings.size(), "artifact"), plural(actions.size(), "job"));
  print_result(json ? format_json(status) : text);
  return 0;
}

/// A directory in an image is fine as long as nothing in it has to change.
int accept_read_only(Project& project, bool json) {
  Status status{{}, Work{}};
  for (const auto& variant : project.variants) {
    const Row& row = status.rows.emplace_back(project.judge(variant));
    if (row.state != State::ready && row.state != State::skipped) {
      throw Error(
          Fault::failed,
          fmt::format(
              "the output directory {} is read-only or cannot be made, and aot/{} is {}: {}",
              project.out, row.artifact.path, to_string(row.state), row.reason),
          "pass --out with a writable directory");
    }
  }
  print_result(json ? format_json(status) : format_summary(status) + "\n");
  return 0;
}

void show_cached_warnings(const std::vector<Standing>& standings) {
  std::set<std::string> shown;
  for (const auto& standing : standings) {
    for (const auto& [stored, roots] : standing.resolution.used) {
      if (!standing.compiled && !stored->entry.log.empty() &&
          shown.insert(stored->entry.log).second) {
        log::warning("from when {} was built:\n{}", standing.variant->name,
                     roots.reveal(stored->entry.log));
      }
    }
  }
}

void show_failures(const Status& status) {
  constexpr std::size_t kMostShown = 10;
  const std::size_t failed = status.count(State::failed);
  if (failed > kMostShown) {
    log::error("{} artifacts failed; `kjit status` lists them all", failed);
  }
  std::size_t shown = 0;
  for (const auto& row : status.rows) {
    if (row.state == State::failed && shown++ < kMostShown) {
      log::error("{} ({}) failed: {:.2000}\n  log: {}", row.artifact.name,
                 join(names_of(row.artifact.archs), ","), row.reason, row.log);
    }
  }
}

std::string summary_line(const Status& status, const std::string& out) {
  return fmt::format("{} in {}/aot\n", format_summary(status), out);
}

Seal seal_after(Status status, const Builder& builder, const std::string& out) {
  Seal seal;
  for (auto& row : status.rows) {
    if (row.state == State::ready) {
      row = {std::move(row.artifact), State::ready, "cache", "up to date"};
    }
  }
  status.work = Work{};
  seal.ready = status.count(State::ready);
  seal.summary = summary_line(status, out);
  seal.status = format_json(status);
  std::set<std::string> entries;
  for (const auto& standing : builder.standings) {
    for (const auto& used : standing.resolution.used) {
      entries.insert(used.first->path);
    }
  }
  seal.entries.assign(entries.begin(), entries.end());
  return seal;
}

void write_found_groups(const std::vector<Standing>& standings) {
  std::map<const Spec*, std::vector<Partition>> found;
  for (const auto& standing : standings) {
    if (standing.variant->unity) {
      found[standing.variant->spec].push_back(standing.resolution.groups);
    }
  }
  if (found.empty()) {
    log::warning("--write-groups: no spec has 'unity'");
  }
  std::vector<std::pair<const Spec*, Partition>> specs;
  for (const auto& [spec, partitions] : found) {
    specs.emplace_back(spec, common_groups(partitions));
  }
  write_groups(specs);
}

/// Runs the build and installs what it finished, even if it was cut short. `stop` then says by
/// what.
void build_and_install(Project& project, Builder& builder, std::optional<OutputDirectory>& output,
                       std::optional<Error>& stop) {
  constexpr int kMostTries = 8;
  for (int tries = 1;; ++tries) {
    try {
      builder.run();
    } catch (const Error& error) {
      if (error.fault() == Fault::usage || error.fault() == Fault::toolchain) {
        throw;
      }
      stop = error;
    }
    const Strings damaged = output.emplace(project).install(builder.standings);
    if (damaged.empty() || stop || tries == kMostTries) {
      return;
    }
    output.reset();
    for (const auto& entry : damaged) {
      builder.reject(entry);
    }
  }
}

int build_command(const CommonOptions& common, const BuildFlags& flags,
                  const Environment& environment) {
  Request request = request_from(flags.selection);
  if ((flags.audit && request.mode.plain) ||
      (flags.write_groups && (request.mode.plain || request.mode.no_unity))) {
    throw Error(Fault::usage,
                "--audit and --write-groups are about the fast build, which --plain and --no-unity "
                "turn off");
  }
  request.archs = choose_archs(common.archs, environment, present_gpus);
  const std::string out = path::absolute(common.out);
  const CachePlaces cache = choose_cache(common.cache_dir, common.cache_layers, environment);
  const Size caps = cache_caps(environment);
  const BuildOptions options = options_from(flags, environment);
  const Digest question = question_of(
      request, out, cache,
      hash_value(std::tuple(flags.prune, options.aot, options.remote, options.remote_read_only)));
  std::optional<Progress> progress(std::in_place);
  if (!flags.force && !flags.dry_run && !flags.audit && !flags.write_groups &&
      flags.trace.empty() && !log::shows(log::Level::debug)) {
    if (const auto seal = check_seal(out, question, environment)) {
      return repeat(*seal, out, cache, common.json);
    }
  }

  Project project(request, out, load_ledger(out), cache, environment);
  for (const auto& note : project.expander.notes()) {
    log::info("{}", note);
  }
  log::debug("{} jobs at once, within {}", options.jobs, format_size(options.memory));
  Builder builder(project, options, *progress);
  if (flags.dry_run) {
    return dry_run(project, builder, common.json);
  }
  if (!can_write_in(out)) {
    return accept_read_only(project, common.json);
  }

  std::optional<OutputDirectory> output;
  std::optional<Error> stop;
  build_and_install(project, builder, output, stop);
  progress->doing("writing " + out);
  const Status status{output->commit(builder.standings, flags.prune), builder.work};
  const std::string json = format_json(status);
  output->write("compile_commands.json", format_compile_commands(project.ledger, out));
  output->save();
  replace_if_different(out, "status.json", json);
  if (builder.spans.empty() && !stop) {
    replace_if_different(out, "ninja/build.ninja", Ninja::idle_text());
  }
  const bool succeeded = !stop && status.is_complete() && status.count(State::ready) > 0;
  Seal seal = seal_after(status, builder, common.out);
  const Strings entries = seal.entries;
  if (succeeded) {
    seal.question = question;
    seal.notes = project.expander.notes();
    append(seal.notes, skip_notes(status));
    write_seal(std::move(seal), project);
  }
  output.reset();

  builder.added += project.store.added();
  const auto misses = status.compiled() + status.count(State::failed);
  const Counts counts = add_counts(cache.writable, status.count(State::ready) - status.compiled(),
                                   misses, builder.added);
  if (builder.added.files > 0 && !stop) {
    std::set<std::string> spared(entries.begin(), entries.end());
    spared.insert(project.toolchains.entries().begin(), project.toolchains.entries().end());
    keep_within(cache.writable, counts, caps, std::move(spared));
  }
  if (!flags.trace.empty()) {
    write_file(path::absolute(flags.trace), format_trace(builder.spans));
  }
  const std::size_t differing =
      flags.audit && succeeded ? audit(project, builder.standings, options, *progress) : 0;
  if (flags.write_groups && succeeded && differing == 0) {
    write_found_groups(builder.standings);
  }
  progress.reset();

  if (log::shows(log::Level::debug)) {
    show_cached_warnings(builder.standings);
  }
  for (const auto& note : skip_notes(status)) {
    log::info("{}", note);
  }
  print_result(common.json ? json : summary_line(status, common.out));
  show_failures(status);
  if (stop) {
    throw Error(*stop);
  }
  if (differing > 0) {
    throw Error(Fault::failed,
                fmt::format("the audit found differences in {}", plural(differing, "artifact")),
                "change the 'unity' groups, or build with --plain");
  }
  if (status.is_complete() && !succeeded) {
    throw Error(Fault::failed, status.rows.empty()
                                   ? "there is nothing to build"
                                   : "nothing was built, since every variant was skipped: " +
                                         status.rows[0].reason);
  }
  return succeeded ? 0 : 1;
}

Subcommand describe() {
  const auto flags = std::make_shared<BuildFlags>();
  Options options{{"SPEC", "", "Manifest files", &flags->selection.manifests, true}};
  append(options, selection_options(flags->selection));
  append(
      options,
      {{"-j,--jobs", "N", "Jobs at once (MAX_JOBS, or the usable CPUs)", &flags->jobs},
       {"--max-memory", "SIZE", "Cap on the memory of all jobs", &flags->max_memory},
       {"--time-limit", "TIME", "Stop a compiler after this long", &flags->time_limit},
       {"--launcher", "PATH", "Run compilers through ccache or sccache", &flags->launcher},
       {"--trace", "FILE", "Write a timeline for Perfetto", &flags->trace},
       {"--aot", "DIR", "Take what this AOT directory holds from the same sources", &flags->aot},
       {"--remote", "URL", "A cache shared with other machines (KJIT_REMOTE)", &flags->remote},
       {"--remote-read-only", "", "Upload nothing (KJIT_REMOTE_READ_ONLY)",
        &flags->remote_read_only},
       {"-k,--keep-going", "", "Build all that can be built", &flags->keep_going},
       {"-n,--dry-run", "", "Say what would be built", &flags->dry_run},
       {"--force", "", "Compile even what the cache has", &flags->force},
       {"--prune", "", "Remove the artifacts of all other specs", &flags->prune},
       {"--audit", "", "Also build with --plain, and compare the two", &flags->audit},
       {"--write-groups", "", "Write the unity groups into the manifests", &flags->write_groups}});
  return {"build",
          "Compile what is missing and write the output directory",
          {"kjit build specs/*.json --arch sm_90a",
           "kjit build specs/*.json --arch sm_80,gfx942 --only 'rmsnorm*'"},
          options,
          [flags](const CommonOptions& common, Environment& environment) {
            return build_command(common, *flags, environment);
          }};
}

const Registration registration(10, describe);

}  // namespace
}  // namespace kjit
