#include "driver/build.hpp"

#include "build/audit.hpp"
#include "build/noop_stamp.hpp"
#include "build/output.hpp"
#include "cache/local/upkeep.hpp"
#include "dist/jobs.hpp"
#include "dist/shard.hpp"
#include "driver/messages.hpp"
#include "report/compile_commands.hpp"
#include "report/trace.hpp"
#include "spec/write_groups.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::driver {
namespace {

using build::State;

std::string summary_line(const report::Status& status, const std::string& out) {
  return fmt::format("{} in {}/aot\n", report::format_summary(status), out);
}

build::NoopStamp noop_stamp_after(report::Status status, const build::Builder& builder,
                                  const std::string& out) {
  build::NoopStamp noop;
  for (auto& row : status.rows) {
    if (row.state == State::ready) {
      row = {std::move(row.artifact), State::ready, "cache", "up to date"};
    }
  }
  status.work = exec::Work{};
  noop.ready = status.count(State::ready);
  noop.summary = summary_line(status, out);
  noop.status = report::format_json(status);
  std::set<std::string> entries;
  for (const auto& state : builder.states) {
    for (const auto& used : state.resolution.used) {
      entries.insert(used.first->path);
    }
  }
  noop.entries.assign(entries.begin(), entries.end());
  return noop;
}

void write_found_groups(const std::vector<build::VariantState>& states) {
  std::map<const Spec*, std::vector<spec::Partition>> found;
  for (const auto& state : states) {
    if (state.variant->unity) {
      found[state.variant->spec].push_back(state.resolution.groups);
    }
  }
  if (found.empty()) {
    log::warning("--write-groups: no spec has 'unity'");
  }
  std::vector<std::pair<const Spec*, spec::Partition>> specs;
  for (const auto& [spec, partitions] : found) {
    specs.emplace_back(spec, spec::common_groups(partitions));
  }
  write_groups(specs);
}

/// A build that has to look at its variants, because the no-op stamp is missing or out of date.
class Build {
 public:
  Build(const BuildSettings& settings, const dist::Timings& timings, const Environment& environment,
        Progress& progress)
      : settings_(settings),
        timings_(timings),
        progress_(progress),
        planner_(settings.request, path::absolute(settings.out), settings.cache, environment),
        state_(planner_, build::load_build_log(planner_.out)),
        selection_(planner_),
        shard_(select()),
        spread_(shard_ ? shard_->spread : dist::Assignments{}),
        builder_(planner_, selection_.variants, local_options(), progress) {
    builder_.explain_miss = [this](const Variant& variant) { return state_.explain_miss(variant); };
    if (!spread_.empty()) {
      builder_.leaves_to_others = dist::beyond_assignments(planner_, spread_, false);
    }
  }

  /// `digest` identifies the command for the no-op stamp, and `options` is a digest of the options
  /// that change what Slurm's tasks do.
  BuildResult run(const Digest& digest, const Digest& options, const cache::Size& caps) {
    if (settings_.options.dry_run) {
      return {dry_run(planner_, selection_, state_, builder_, settings_, timings_)};
    }
    if (!can_write_in(planner_.out)) {
      return {accept_read_only()};
    }
    if (settings_.slurm) {
      slurm_.emplace(planner_, builder_, settings_.cluster, timings_, options, progress_);
    }
    build_and_install();
    const report::Status status = write_reports();
    // There may be more shards than there is work for.
    const bool has_work = shard_ ? shard_->total > 0 : status.count(State::ready) > 0;
    const bool succeeded = !error_ && status.is_complete() && has_work;
    const Strings notes = closing_notes(status, selection_, state_.build_log);
    build::NoopStamp noop = noop_stamp_after(status, builder_, settings_.out);
    // A no-op stamp would cover neither the objects of spread libraries nor pending uploads.
    if (succeeded && spread_.empty() && is_uploaded_) {
      noop.command = digest;
      noop.notes = selection_.expander.notes();
      append(noop.notes, notes);
      build::write_noop_stamp(noop, planner_, state_.files);
    }
    output_.reset();
    update_cache(status, noop.entries, caps);
    if (!settings_.trace.empty()) {
      write_file(path::absolute(settings_.trace), report::format_trace(builder_.spans));
    }
    if (succeeded) {
      audit_and_write_groups();
    } else if (!error_ && status.is_complete()) {
      error_ = Error(Fault::failed, status.rows.empty()
                                        ? "there is nothing to build"
                                        : "nothing was built, since every variant was skipped: " +
                                              status.rows[0].reason);
    }
    if (log::shows(log::Level::debug)) {
      show_cached_warnings(builder_.states);
    }
    show_notes(notes);
    warn_of_empty_code(builder_.states);
    return {settings_.json ? json_ : summary_line(status, settings_.out), succeeded,
            suggest_causes(builder_.states), describe_failures(status), error_};
  }

 private:
  std::optional<dist::Shard> select() {
    show_notes(selection_.expander.notes());
    const exec::Capacity& capacity = settings_.options.capacity;
    log::debug("{} jobs at once, within {}", capacity.jobs, format_size(capacity.memory));
    if (settings_.shard.empty()) {
      return std::nullopt;
    }
    return dist::narrow_to_shard(planner_, selection_, dist::parse_shard(settings_.shard), timings_,
                                 settings_.spread);
  }

  [[nodiscard]] build::BuildOptions local_options() const {
    build::BuildOptions options = settings_.options;
    // With --force on Slurm, the tasks recompile and this process takes their results from the
    // cache.
    options.force = options.force && (!settings_.slurm || options.dry_run);
    return options;
  }

  /// Accepts a read-only output directory, as in a container image, if nothing in it has to change.
  /// Returns the report.
  std::string accept_read_only() {
    report::Status status{{}, exec::Work{}};
    for (const auto& variant : selection_.variants) {
      const build::Row& row = status.rows.emplace_back(state_.judge(variant));
      if (row.state != State::ready && row.state != State::skipped) {
        throw Error(
            Fault::failed,
            fmt::format(
                "the output directory {} is read-only or cannot be made, and aot/{} is {}: {}",
                planner_.out, row.artifact.path, to_string(row.state), row.reason),
            "pass --out with a writable directory");
      }
    }
    return settings_.json ? report::format_json(status) : report::format_summary(status) + "\n";
  }

  void run_steps() {
    slurm_ ? slurm_->run() : builder_.run();
    is_uploaded_ = builder_.finish_uploads();
    if (!settings_.write_timings.empty()) {
      write_file(path::absolute(settings_.write_timings),
                 dist::format_timings(
                     dist::recorded_timings(planner_, selection_.variants, timings_, spread_)));
    }
    // A library that is spread over shards is in no shard's output, unless it has failed.
    std::set<std::string> left_out;
    std::erase_if(builder_.states, [&](const build::VariantState& state) {
      const std::string path = plan::artifact_path(*state.variant, planner_.request.mode);
      return spread_.contains(path) && !state.failure && left_out.insert(path).second;
    });
    selection_.leave_out([&](const std::string& path) { return left_out.contains(path); });
    auto state = builder_.states.begin();
    for (const auto& variant : selection_.variants) {
      if (variant.skipped.empty()) {
        (state++)->variant = &variant;
      }
    }
  }

  /// Builds, and installs the finished artifacts even if the build was cut short; `error_` then
  /// holds the cause. Builds again where a cache entry turns out to be damaged.
  void build_and_install() {
    constexpr int kMaxTries = 8;
    for (int tries = 1;; ++tries) {
      try {
        run_steps();
      } catch (const Error& error) {
        if (error.fault() == Fault::usage || error.fault() == Fault::toolchain) {
          throw;
        }
        error_ = error;
      }
      const Strings damaged =
          output_.emplace(planner_, selection_, state_).install(builder_.states);
      if (damaged.empty() || error_ || tries == kMaxTries) {
        return;
      }
      output_.reset();
      for (const auto& entry : damaged) {
        builder_.reject(entry);
      }
    }
  }

  report::Status write_reports() {
    const std::string& out = planner_.out;
    progress_.doing("writing " + out);
    report::Status status{output_->commit(builder_.states, settings_.prune), builder_.work};
    json_ = report::format_json(status);
    if (!report::write_compile_commands(planner_, state_, *output_)) {
      build::warn_of_foreign(path::join(out, build::kDatabaseFile));
    }
    // The shard file tells `kjit merge` which shard this directory holds.
    const std::string mark = path::join("aot", dist::kShardFile);
    if (shard_ && !output_->offer(mark, dist::format_shard_file(*shard_))) {
      throw build::in_the_way(path::join(out, mark));
    }
    if (!shard_ && state_.files.is_file(path::join(out, mark)) && !build::is_foreign(out, mark)) {
      output_->remove(mark);
    }
    output_->save();
    build::write_unless_foreign(out, build::kStatusFile, json_);
    if (!builder_.spans.empty()) {
      replace_file(path::join(out, report::kTraceFile), report::format_trace(builder_.spans), out);
    }
    if (!builder_.has_run_ninja && !error_) {
      build::write_unless_foreign(out, build::kNinjaFile, build::Ninja::idle_text());
    }
    return status;
  }

  /// Updates the cache's counters, and evicts all but what this build `used` where it is too large.
  void update_cache(const report::Status& status, const Strings& used, const cache::Size& caps) {
    const std::string& cache = settings_.cache.writable;
    builder_.added += planner_.store.added();
    const cache::Counts counts =
        cache::add_counts(cache, status.count(State::ready) - status.compiled(),
                          status.compiled() + status.count(State::failed), builder_.added);
    if (builder_.added.files > 0 && !error_) {
      std::set<std::string> kept(used.begin(), used.end());
      kept.insert(planner_.toolchains.entries().begin(), planner_.toolchains.entries().end());
      cache::keep_within(cache, counts, caps, std::move(kept));
    }
  }

  void audit_and_write_groups() {
    const std::size_t differing =
        settings_.audit ? audit(planner_, builder_.states, settings_.options, progress_) : 0;
    if (differing > 0) {
      error_ =
          Error(Fault::failed,
                fmt::format("the audit found differences in {}", plural(differing, "artifact")),
                "change the 'unity' groups, or build with --plain");
    } else if (settings_.write_groups) {
      write_found_groups(builder_.states);
    }
  }

  const BuildSettings& settings_;
  const dist::Timings& timings_;
  Progress& progress_;
  plan::Planner planner_;
  build::OutputState state_;
  plan::Selection selection_;
  std::optional<dist::Shard> shard_;
  dist::Assignments spread_;
  build::Builder builder_;
  std::optional<dist::SlurmBuild> slurm_;
  std::optional<build::OutputDirectory> output_;
  std::optional<Error> error_;
  std::string json_;
  bool is_uploaded_ = false;
};

}  // namespace

BuildResult run_build(const BuildSettings& settings, const Environment& environment) {
  const build::BuildOptions& options = settings.options;
  const std::string out = path::absolute(settings.out);
  const cache::Size caps = cache::cache_caps(environment);
  const dist::Timings timings = dist::load_timings(settings.timings);
  const Digest task_options =
      hash_value(std::tuple(options.aot, options.remote, options.remote_read_only, settings.shard,
                            settings.spread, settings.shard.empty() ? dist::Timings{} : timings));
  const Digest digest = build::command_digest(settings.request, out, settings.cache,
                                              hash_value(std::pair(task_options, settings.prune)));
  Progress progress;
  const bool may_skip = !options.force && !options.dry_run && !settings.audit &&
                        !settings.write_groups && settings.trace.empty() &&
                        settings.write_timings.empty() && !log::shows(log::Level::debug);
  const auto noop = may_skip ? build::check_noop_stamp(out, digest, environment) : std::nullopt;
  if (!noop) {
    return Build(settings, timings, environment, progress).run(digest, task_options, caps);
  }
  show_notes(noop->notes);
  build::write_unless_foreign(out, build::kStatusFile, noop->status);
  build::write_unless_foreign(out, build::kNinjaFile, build::Ninja::idle_text());
  cache::add_counts(settings.cache.writable, noop->ready, 0, {});
  return {settings.json ? noop->status : noop->summary};
}

}  // namespace kjit::driver
