#include "report/status.hpp"

#include "base/log.hpp"
#include "base/path.hpp"
#include "base/progress.hpp"
#include "build/coverage.hpp"
#include "last_request.hpp"
#include "plan/faults.hpp"
#include "plan/shard.hpp"
#include "report/overview.hpp"
#include "shipping.hpp"
#include "store/upkeep.hpp"

namespace kjit {
namespace {

struct StatusFlags {
  Selection selection;
  bool check = false;
  Strings aot;
  std::string html;
  bool markdown = false;
};

/// For a directory whose manifests are unknown or wrong.
std::vector<Row> unchecked_rows(const Ledger& ledger, const std::string& why) {
  std::vector<Row> rows;
  for (const auto& [path, record] : ledger.records) {
    rows.push_back(record.has_file()
                       ? Row{record.artifact, State::stale, "", "cannot be checked: " + why}
                   : record.failure.empty()
                       ? Row{record.artifact, State::missing, "", describe(record.why_lacking())}
                       : Row{record.artifact, State::failed, "", record.failure});
  }
  return rows;
}

/// For a machine without the toolkit or the manifests, which judges as it does before shipping.
std::vector<Row> shipped_rows(const std::string& out, const Ledger& ledger,
                              const CachePlaces& cache, const Environment& environment) {
  std::map<std::string, Row> by_path;
  for (const auto& [path, record] : ledger.records) {
    by_path[path] = {record.artifact, State::ready, "aot", "intact"};
  }
  const auto all = [](const Artifact& /*artifact*/) { return true; };
  for (const auto& row : faults_of(out, ledger, all, cache, environment)) {
    by_path[row.artifact.path] = row;
  }
  std::vector<Row> rows;
  rows.reserve(by_path.size());
  for (auto& [path, row] : by_path) {
    rows.push_back(std::move(row));
  }
  return rows;
}

/// The other shards' variants are not missing from a shard.
void narrow_to_built_shard(Project& project) {
  const std::string file = path::join(project.out + "/aot", kShardFile);
  if (const auto text = try_read_file(file)) {
    const Shard shard = parse_shard_file(*text, file);
    project.leave_out([&](const Variant& variant) {
      return variant.skipped.empty() &&
             !std::ranges::binary_search(shard.artifacts, project.describe(variant).path);
    });
  }
}

/// What earlier builds left is shipped with what the last one made. `archs` is empty for all.
void add_other_faults(const Project& project, const Archs& archs, const CachePlaces& cache,
                      std::vector<Row>& rows) {
  std::set<std::string> shown;
  for (const auto& row : rows) {
    shown.insert(row.artifact.path);
  }
  const auto is_wanted = [&](const Artifact& artifact) {
    return !shown.contains(artifact.path) &&
           passes({artifact.name, artifact.spec, artifact.archs, {artifact.path}}, {archs});
  };
  if (std::ranges::any_of(project.ledger.records,
                          [&](const auto& record) { return is_wanted(record.second.artifact); })) {
    append(rows, faults_of(project.out, project.ledger, is_wanted, cache, project.environment));
  }
}

/// The index and the checksums are part of what is shipped.
void check_index(const std::string& out, const Ledger& ledger, std::vector<Row>& rows) {
  const Index index = index_of(ledger);
  const std::string held = try_read_file(out + "/aot/index.json").value_or("");
  const std::string text = hash(held) == ledger.index ? held : format_index(index);
  for (const auto& [name, expected] :
       {std::pair{"index.json", text}, {"checksums.txt", format_checksums(index, text)}}) {
    if (try_read_file(out + "/aot/" + name) == expected) {
      continue;
    }
    for (auto& row : rows) {
      if (row.state == State::ready) {
        row = {row.artifact, State::stale, "", fmt::format("aot/{} is missing or damaged", name)};
      }
    }
  }
}

int status_command(const CommonOptions& common, const StatusFlags& flags,
                   Environment& environment) {
  if (flags.markdown && common.json) {
    throw Error(Fault::usage, "--markdown and --json would both print to the standard output",
                "pass one of them");
  }
  const Selection& selection = flags.selection;
  const std::string out = path::absolute(common.out);
  const Ledger ledger = load_ledger(out);
  const CachePlaces cache = choose_cache(common.cache_dir, common.cache_layers, environment);
  Status status;
  std::optional<Project> project;
  if (selection.manifests.empty() && ledger.request.manifests.empty()) {
    if (!flags.aot.empty()) {
      throw Error(Fault::usage, "--aot needs manifests, which say what to look for",
                  "`kjit inspect DIR` shows what a directory holds");
    }
    if (ledger.records.empty()) {
      throw Error(Fault::usage, "there is no build in " + out, "name manifests, or pass --out");
    }
    status.rows = unchecked_rows(ledger, "the record of the last build is lost");
  } else if (!flags.aot.empty() || lacks_specs(selection.manifests)) {
    status.rows = coverage(request_or_last(common, selection, ledger.request, environment),
                           flags.aot.empty() ? Strings{out} : flags.aot, environment);
  } else {
    const Progress progress;
    environment.fall_back_on(ledger.variables);
    Request request = request_or_last(common, selection, ledger.request, environment);
    try {
      project.emplace(std::move(request), out, ledger, cache, environment);
      if (selection.manifests.empty()) {
        narrow_to_built_shard(*project);
      }
      for (const auto& variant : project->variants) {
        status.rows.push_back(project->judge(variant));
      }
      check_index(out, ledger, status.rows);
      if (selection.manifests.empty() && selection.only.empty()) {
        add_other_faults(*project, given_archs(common), cache, status.rows);
      }
    } catch (const Error& error) {
      if (!selection.manifests.empty() || !selection.only.empty() || !common.archs.empty() ||
          error.fault() == Fault::interrupted) {
        throw;
      }
      project.reset();
      if (error.fault() == Fault::toolchain ||
          std::ranges::none_of(ledger.request.manifests,
                               [](const auto& file) { return Disk().is_file(file); })) {
        log::warning("only what is at hand is checked: {}", error.what());
        status.rows = shipped_rows(out, ledger, cache, environment);
        check_index(out, ledger, status.rows);
      } else {
        status.rows = unchecked_rows(ledger, error.what());
      }
    }
  }
  const std::string& directory = cache.writable.empty() ? cache.wanted : cache.writable;
  const Counts counts = read_counts(directory);
  status.cache = {directory, measure(directory), counts.hits, counts.misses};
  status.downloads = list_downloads(cache);
  const Overview overview = flags.markdown || !flags.html.empty()
                                ? overview_of(status, common.out, project ? &*project : nullptr)
                                : Overview{};
  if (!flags.html.empty()) {
    write_file(path::absolute(flags.html), format_html(overview));
  }
  print_result(common.json          ? format_json(status)
               : flags.markdown     ? format_markdown(overview)
               : flags.html.empty() ? format_table(status)
                                    : fmt::format("{}; see {}\n", overview.summary, flags.html));
  return flags.check && !status.is_complete() ? 1 : 0;
}

Subcommand describe_status() {
  const auto flags = std::make_shared<StatusFlags>();
  Options options{{"SPEC", "", "Manifest files; without any, those of the last build",
                   &flags->selection.manifests},
                  {"--check", "", "Exit with 1 unless all are ready or skipped", &flags->check},
                  {"--aot", "DIR", "Show what lookups in these directories find", &flags->aot},
                  {"--html", "FILE", "Write a report as one self-contained page", &flags->html},
                  {"--markdown", "", "Print a summary for a CI job's page", &flags->markdown}};
  append(options, selection_options(flags->selection));
  return {"status",
          "Show the state of every artifact",
          {"kjit status", "kjit status specs/*.json --arch sm_90a --check",
           "kjit status --html report.html", "kjit status --markdown >> \"$GITHUB_STEP_SUMMARY\""},
          options,
          [flags](const CommonOptions& common, Environment& environment) {
            return status_command(common, *flags, environment);
          }};
}

const Registration status_registration(20, describe_status);

}  // namespace
}  // namespace kjit
