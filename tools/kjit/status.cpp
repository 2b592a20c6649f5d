#include "report/status.hpp"

#include "base/log.hpp"
#include "base/path.hpp"
#include "build/coverage.hpp"
#include "build/progress.hpp"
#include "common.hpp"
#include "store/upkeep.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

struct StatusFlags {
  Selection selection;
  bool check = false;
  Strings aot;
};

/// What the command line leaves open is as it was in the last build.
Request request_for(const CommonOptions& common, const Selection& selection, const Request& last,
                    const Environment& environment) {
  Request request = request_from(selection);
  const bool repeats_last = request.manifests.empty();
  if (repeats_last) {
    request.manifests = last.manifests;
  }
  if (repeats_last && request.only.empty()) {
    request.only = last.only;
  }
  if (repeats_last && wire::encode(request.mode) == wire::encode(Mode{})) {
    request.mode = last.mode;
  }
  if (request.tools.nvcc.empty()) {
    request.tools.nvcc = last.tools.nvcc;
  }
  if (request.tools.hipcc.empty()) {
    request.tools.hipcc = last.tools.hipcc;
  }
  if (request.tools.python.empty()) {
    request.tools.python = last.tools.python;
  }
  const bool has_archs =
      !common.archs.empty() || (!repeats_last && !environment.get("KJIT_ARCH").empty());
  request.archs = has_archs || last.archs.empty()
                      ? choose_archs(common.archs, environment, present_gpus)
                      : last.archs;
  return request;
}

/// For a directory whose manifests or toolchain are out of reach.
std::vector<Row> unchecked_rows(const Ledger& ledger, const std::string& why) {
  std::vector<Row> rows;
  for (const auto& record : ledger.records) {
    rows.push_back({record.second.artifact,
                    record.second.has_file() ? State::stale : State::missing, "",
                    "cannot be checked: " + why});
  }
  return rows;
}

/// The index and the checksums are part of what is shipped.
void check_index(const Project& project, std::vector<Row>& rows) {
  const Index index = index_of(project.ledger);
  const std::string text = format_index(index);
  for (const auto& [name, expected] :
       {std::pair{"index.json", text}, {"checksums.txt", format_checksums(index, text)}}) {
    if (try_read_file(project.out + "/aot/" + name) == expected) {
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
  const Selection& selection = flags.selection;
  const std::string out = path::absolute(common.out);
  const Ledger ledger = load_ledger(out);
  const CachePlaces cache = choose_cache(common.cache_dir, common.cache_layers, environment);
  Status status;
  if (selection.manifests.empty() && ledger.request.manifests.empty()) {
    if (ledger.records.empty()) {
      throw Error(Fault::usage, "there is no build in " + out, "name manifests, or pass --out");
    }
    status.rows = unchecked_rows(ledger, "the record of the last build is lost");
  } else if (!flags.aot.empty() || lacks_specs(selection.manifests)) {
    status.rows = coverage(request_for(common, selection, ledger.request, environment),
                           flags.aot.empty() ? Strings{out} : flags.aot, environment);
  } else {
    const Progress progress;
    environment.fall_back_on(ledger.variables);
    Request request = request_for(common, selection, ledger.request, environment);
    try {
      Project project(std::move(request), out, ledger, cache, environment);
      for (const auto& variant : project.variants) {
        status.rows.push_back(project.judge(variant));
      }
      check_index(project, status.rows);
    } catch (const Error& error) {
      if (!selection.manifests.empty() || !selection.only.empty() || !common.archs.empty() ||
          error.fault() == Fault::interrupted) {
        throw;
      }
      status.rows = unchecked_rows(ledger, error.what());
    }
  }
  const std::string& directory = cache.writable.empty() ? cache.wanted : cache.writable;
  const Counts counts = read_counts(directory);
  status.cache = {directory, measure(directory), counts.hits, counts.misses};
  status.downloads = list_downloads(cache);
  print_result(common.json ? format_json(status) : format_table(status));
  return flags.check && !status.is_complete() ? 1 : 0;
}

Subcommand describe_status() {
  const auto flags = std::make_shared<StatusFlags>();
  Options options{{"SPEC", "", "Manifest files; without any, those of the last build",
                   &flags->selection.manifests},
                  {"--check", "", "Exit with 1 unless all are ready or skipped", &flags->check},
                  {"--aot", "DIR", "Show what lookups in these directories find", &flags->aot}};
  append(options, selection_options(flags->selection));
  return {"status",
          "Show the state of every artifact",
          {"kjit status", "kjit status specs/*.json --arch sm_90a --check"},
          options,
          [flags](const CommonOptions& common, Environment& environment) {
            return status_command(common, *flags, environment);
          }};
}

const Registration status_registration(20, describe_status);

}  // namespace
}  // namespace kjit
