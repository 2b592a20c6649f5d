#pragma once

#include <string>
#include <vector>

#include "plan/ledger.hpp"
#include "plan/provenance.hpp"
#include "spec/expand.hpp"

namespace kjit {

enum class State : std::uint8_t { ready, stale, missing, failed, skipped };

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

/// A request, read and checked, beside the cache and the output directory that it is about.
class Project {
 public:
  /// Throws for a wrong manifest, an unknown architecture or a missing toolchain.
  Project(Request wanted, std::string out_directory, Ledger past, const CachePlaces& cache,
          const Environment& variables);
  Project(const Project&) = delete;
  Project& operator=(const Project&) = delete;
  ~Project() = default;

  /// With the variant's names and targets, and nothing of a file.
  [[nodiscard]] Artifact describe(const Variant& variant) const;
  /// How the variant's file in the output directory stands, by the ledger alone.
  Row judge(const Variant& variant);
  /// How a record that the request does not select stands, if it is of one of the request's specs
  /// and vendors. One that is kept gets its spec's present choices.
  Review review(Ledger::Record& record);
  /// Why the record's file is not the variant's; empty where it is.
  std::string outdated_by(const Variant& variant, const Ledger::Record& record, const Mode& mode,
                          std::vector<Digest>* wanted = nullptr);
  /// What is wrong with the record's file, or with one that it needs.
  std::string damage(const Ledger::Record& record);
  /// Whether the file's manifest is one of the request's, and no longer has a spec of that name.
  [[nodiscard]] bool has_lost_its_spec(const Ledger::Record& record) const;
  /// Takes variants out of `variants`, as --only does. Pointers to the others become invalid.
  void leave_out(const std::function<bool(const Variant&)>& is_left_out);
  /// Whether only --only keeps the request from selecting this file.
  [[nodiscard]] bool leaves_out(const std::string& path) const { return left_out_.contains(path); }
  /// Looks at all files anew.
  void refresh();

  const Request request;
  const std::string out;
  const Environment& environment;
  Ledger ledger;
  /// Sources and toolchains; apart from them, the output directory, which a build changes.
  Disk disk;
  Disk outputs;
  Store store;
  Toolchains toolchains;
  Planner planner;
  Provenance provenance;
  std::vector<Spec> specs;
  Expander expander;
  /// Those that the request selects.
  std::vector<Variant> variants;
  /// Its directory answers only for `variants`.
  bool is_shard = false;
  /// Only a run can tell whether a generator makes the same in another environment. This puts its
  /// result in the store if it can; a program that can run steps sets it.
  static inline std::function<void(Project&, Action)> run_generator;
  bool reruns_generators = true;

 private:
  std::string outdated_inputs(const Variant& variant, const Ledger::Record& record,
                              const Mode& mode, std::vector<Digest>* wanted);
  const std::string& download_damage(const std::string& directory);

  Checker checker_;
  std::set<std::string> left_out_;
  std::map<std::string, std::string> download_damages_;
  /// For `review`: all variants of a spec, by the targets and mode of older files.
  std::map<std::string, std::map<std::string, Variant>> others_;
};

}  // namespace kjit
