#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/build_log.hpp"
#include "plan/provenance.hpp"
#include "plan/selection.hpp"

namespace kjit::build {

enum class State : std::uint8_t { ready, stale, missing, failed, skipped };
std::string to_string(State state);

/// What a build does with a record that it does not select. The spec still gives what is outdated,
/// and no longer what is obsolete.
enum class Review : std::uint8_t { kept, outdated, obsolete };

/// One line of a report.
struct Row {
  Artifact artifact;
  State state = State::missing;
  /// "compiled", "cache", "remote" or "aot", for a ready row.
  std::string origin;
  std::string reason;
  std::string log;
};

/// Why a file is out of date. The reason is empty where it is up to date.
struct Staleness {
  std::string reason;
  /// The reason lies in this machine or this kjit, and not in the sources.
  bool is_circumstantial = false;
};

/// What an output directory holds, and how that stands against today's sources. It only reads.
class OutputState {
 public:
  /// Make it before the Selection, so that the build log's stamps spare reading the sources.
  OutputState(plan::Planner& planner, BuildLog last);
  OutputState(const OutputState&) = delete;
  OutputState& operator=(const OutputState&) = delete;

  /// How the variant's file stands, by the build log alone. Only a run can tell whether a generator
  /// makes the same in another environment, so with `runs_generators` it may start one.
  Row judge(const Variant& variant, bool runs_generators = true);
  /// Why a build finds no entry for the variant.
  std::string explain_miss(const Variant& variant);
  /// How a record that is not selected stands, if it is of one of the selection's specs and
  /// vendors. One that is kept gets its spec's present choices.
  Review review(BuildLog::Record& record, plan::Selection& selection);
  /// Why the record's file is not what the variant gives now. `wanted` gets the keys of the steps
  /// that a build would run first.
  Staleness staleness(const Variant& variant, const BuildLog::Record& record,
                      const plan::Mode& mode, bool runs_generators = true,
                      std::vector<Digest>* wanted = nullptr);
  /// What is wrong with the record's file, or with one that it needs.
  std::string damage(const BuildLog::Record& record);
  /// The digest of a file, by its path in the AOT directory. Nothing where it cannot be read.
  std::optional<Digest> digest(const std::string& path) {
    return files.digest(out + "/aot/" + path);
  }
  /// Looks at the directory anew, since another build may have been there.
  void reload();

  const std::string out;
  BuildLog build_log;
  /// The view of the directory's files. It is apart from the planner's, since a build changes them.
  Disk files;
  plan::Provenance provenance;

 private:
  Staleness changed_inputs(const Variant& variant, const BuildLog::Record& record,
                           const plan::Mode& mode, bool runs_generators,
                           std::vector<Digest>* wanted);
  const std::string& download_damage(const std::string& directory);

  plan::Planner& planner_;
  cache::Checker checker_;
  std::map<std::string, std::string> download_damages_;
  /// For `review`: all variants of a spec, by the targets and mode of older files.
  std::map<std::string, std::map<std::string, Variant>> others_;
};

}  // namespace kjit::build
