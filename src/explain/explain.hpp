#pragma once

#include <optional>
#include <string>
#include <vector>

#include "build/output_state.hpp"
#include "build/rebuild_log.hpp"

// `kjit explain`: compares an artifact's present inputs with those of an earlier build, or of
// another directory or machine.

namespace kjit::explain {

struct Difference {
  /// "file", "program", "toolchain", "flags", "defines", "step", or another field of a key.
  std::string kind;
  /// What differs: a real path, a program's name, or a field of the key.
  std::string subject;
  /// How it differs, such as "changed", or the words that were added and removed.
  std::string change;
};

/// One compile, link, generator or template, as it would run today.
struct PlannedStep {
  Step step;
  /// What the step read; known only where the cache or the output directory has its result.
  std::optional<cache::Inputs> inputs;
  bool cached = false;
};

/// A toolchain's programs, by the value of a key's "toolchain" or "host compiler" field.
using ProgramMap = std::map<std::string, build::Programs>;

/// The inputs from which another build made its artifacts.
struct OtherBuild {
  /// By path in the AOT directory. An entry has only its key and, if they are known, its inputs.
  std::map<std::string, std::vector<Entry>> entries;
  cache::DependencyLists lists;
  ProgramMap programs;
  /// Artifacts whose entries are unknown, as in an AOT directory, which keeps only digests.
  std::vector<Artifact> shipped;
};

/// Which build an artifact's present inputs are compared with.
enum class Baseline : std::uint8_t { nothing, last_build, earlier_build, other };

struct Explanation {
  build::Row row;
  Baseline against = Baseline::nothing;
  /// The sentence that introduces the differences.
  std::string verdict;
  std::vector<Difference> differences;
  std::vector<PlannedStep> steps;
  /// A POSIX shell script that builds the artifact without kjit, line by line.
  Strings commands;
};

struct Explanations {
  std::vector<Explanation> artifacts;
  /// What the steps' keys and inputs refer to.
  cache::DependencyLists lists;
  ProgramMap programs;
};

/// The command line of `kjit explain`. What it leaves open is taken from each artifact's last
/// build.
struct ExplainOptions {
  /// Globs on the names of variants and specs; none selects all.
  Strings names;
  Request request;
  std::string out;
  cache::CachePlaces cache;
  /// An output directory, an AOT directory, or what `format_json` gave on another machine.
  std::string against;
  bool wants_commands = true;
};

/// Compiles nothing, and changes nothing in the output directory.
Explanations explain(const ExplainOptions& options, Environment& environment);

/// All that differs between `entries`, which are among `before`'s, and today's steps.
/// `is_whole` says that no step waits for a generator's files.
std::vector<Difference> compare_steps(const std::vector<Entry>& entries, const OtherBuild& before,
                                      const std::vector<PlannedStep>& steps, bool is_whole,
                                      const ProgramMap& programs, Disk& disk);
/// A script that builds the variant in the current directory without kjit.
Strings shell_script(plan::Planner& planner, const Variant& variant);

/// The text report. `in_full` adds the keys and the commands, and `all_files` lists every
/// difference however many there are.
std::string format_text(const Explanations& explanations, bool in_full, bool all_files);
std::string format_commands(const Explanations& explanations);
std::string format_json(const Explanations& explanations);
/// Reads what `format_json` wrote. Throws Fault::usage, naming `path`.
OtherBuild parse_explanations(std::string_view text, const std::string& path);

}  // namespace kjit::explain
