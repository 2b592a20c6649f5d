#include "build.hpp"

#include "base/log.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "build/audit.hpp"
#include "build/output.hpp"
#include "build/seal.hpp"
#include "build/slurm_task.hpp"
#include "plan/jobs.hpp"
#include "plan/shard.hpp"
#include "report/compile_commands.hpp"
#include "report/status.hpp"
#include "report/trace.hpp"
#include "spec/write_groups.hpp"
#include "store/upkeep.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

int repeat(const Seal& seal, const std::string& out, const CachePlaces& cache, bool json) {
  for (const auto& note : seal.notes) {
    log::info("{}", note);
  }
  write_unless_foreign(out, kStatusFile, seal.status);
  write_unless_foreign(out, kNinjaFile, Ninja::idle_text());
  add_counts(cache.writable, seal.ready, 0, {});
  print_result(json ? seal.status : seal.summary);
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

/// A library that is spread over shards is in no shard's output, unless it has failed.
void set_aside(const Portions& spread, Project& project, Builder& builder) {
  std::set<std::string> aside;
  std::erase_if(builder.standings, [&](const Standing& standing) {
    const std::string path = project.describe(*standing.variant).path;
    return spread.contains(path) && !standing.failure && aside.insert(path).second;
  });
  project.leave_out(
      [&](const Variant& variant) { return aside.contains(project.describe(variant).path); });
  auto standing = builder.standings.begin();
  for (const auto& variant : project.variants) {
    if (variant.skipped.empty()) {
      (standing++)->variant = &variant;
    }
  }
}

/// Runs the build and installs what it finished, even if it was cut short. `stop` then says by
/// what.
void build_and_install(Project& project, Builder& builder, const std::function<void()>& run,
                       std::optional<OutputDirectory>& output, std::optional<Error>& stop) {
  constexpr int kMostTries = 8;
  for (int tries = 1;; ++tries) {
    try {
      run();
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

/// Leaves `kjit merge` a word of which shard the directory is, or takes an earlier build's away.
void mark_shard(const std::optional<Shard>& shard, Project& project, OutputDirectory& output) {
  const std::string name = path::join("aot", kShardFile);
  if (shard && !output.offer(name, format_shard_file(*shard))) {
    throw in_the_way(path::join(project.out, name));
  }
  if (!shard && project.outputs.is_file(path::join(project.out, name)) &&
      !is_foreign(project.out, name)) {
    output.remove(name);
  }
}

}  // namespace

int build_command(const CommonOptions& common, const BuildFlags& flags,
                  const Environment& environment) {
  check_build_flags(flags);
  Request request = request_from(flags.selection);
  const std::string out = path::absolute(common.out);
  const CachePlaces cache = choose_cache(common.cache_dir, common.cache_layers, environment);
  const Size caps = cache_caps(environment);
  const BuildOptions options = options_from(flags, environment);
  if (flags.slurm && is_slurm_task(environment)) {
    return run_slurm_task(request, cache, options, environment);
  }
  request.archs = choose_archs(common.archs, environment, present_gpus);
  std::optional<Shard> shard;
  if (!flags.shard.empty()) {
    shard = parse_shard(flags.shard);
  }
  const Timings timings = load_timings(flags.timings);
  const Digest settings =
      hash_value(std::tuple(options.aot, options.remote, options.remote_read_only, flags.shard,
                            flags.spread, shard ? timings : Timings{}));
  const Digest question =
      question_of(request, out, cache, hash_value(std::pair(settings, flags.prune)));
  std::optional<Progress> progress(std::in_place);
  if (!flags.force && !flags.dry_run && !flags.audit && !flags.write_groups &&
      flags.trace.empty() && flags.write_timings.empty() && !log::shows(log::Level::debug)) {
    if (const auto seal = check_seal(out, question, environment)) {
      return repeat(*seal, out, cache, common.json);
    }
  }

  Project project(request, out, load_ledger(out), cache, environment);
  for (const auto& note : project.expander.notes()) {
    log::info("{}", note);
  }
  log::debug("{} jobs at once, within {}", options.jobs, format_size(options.memory));
  if (shard) {
    shard = narrow_to_shard(project, *shard, timings, flags.spread);
  }
  BuildOptions here = options;
  // What the tasks have compiled again is to be taken from the cache.
  here.force = options.force && (!flags.slurm || flags.dry_run);
  Builder builder(project, here, *progress);
  const Portions spread = shard ? shard->spread : Portions{};
  if (!spread.empty()) {
    builder.leaves_to_others = beyond_portions(project, spread, false);
  }
  if (flags.dry_run) {
    return dry_run(project, builder, flags, options, timings, common.json);
  }
  if (!can_write_in(out)) {
    return accept_read_only(project, common.json);
  }
  std::optional<SlurmBuild> slurm;
  if (flags.slurm) {
    slurm.emplace(project, builder, slurm_options_from(flags, options), timings, settings,
                  *progress);
  }

  bool is_uploaded = false;
  const auto run = [&] {
    slurm ? slurm->run() : builder.run();
    is_uploaded = builder.finish_uploads();
    if (!flags.write_timings.empty()) {
      write_file(path::absolute(flags.write_timings),
                 format_timings(recorded_timings(project, timings, spread)));
    }
    if (!spread.empty()) {
      set_aside(spread, project, builder);
    }
  };
  std::optional<OutputDirectory> output;
  std::optional<Error> stop;
  build_and_install(project, builder, run, output, stop);
  progress->doing("writing " + out);
  const Status status{output->commit(builder.standings, flags.prune), builder.work};
  const std::string json = format_json(status);
  if (!write_compile_commands(project, *output)) {
    warn_of_foreign(path::join(out, kDatabaseFile));
  }
  mark_shard(shard, project, *output);
  output->save();
  write_unless_foreign(out, kStatusFile, json);
  if (!builder.spans.empty()) {
    replace_file(path::join(out, kTraceFile), format_trace(builder.spans), out);
  } else if (!stop) {
    write_unless_foreign(out, kNinjaFile, Ninja::idle_text());
  }
  // There may be more shards than there is work for.
  const bool has_purpose = shard ? shard->total > 0 : status.count(State::ready) > 0;
  const bool succeeded = !stop && status.is_complete() && has_purpose;
  const Strings notes = closing_notes(status, project);
  Seal seal = seal_after(status, builder, common.out);
  const Strings entries = seal.entries;
  // A seal would not cover the objects of what was set aside, nor what is still to be uploaded.
  if (succeeded && spread.empty() && is_uploaded) {
    seal.question = question;
    seal.notes = project.expander.notes();
    append(seal.notes, notes);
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
  for (const auto& note : notes) {
    log::info("{}", note);
  }
  warn_of_empty_code(builder.standings);
  print_result(common.json ? json : summary_line(status, common.out));
  suggest_causes(builder.standings);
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

}  // namespace kjit
