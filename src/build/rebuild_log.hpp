#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/output_state.hpp"

// What an output directory keeps beside its build log, only so that `explain` can look back. Losing
// it costs nothing else, so nothing here fails for a file that cannot be read or written.

namespace kjit::build {

/// The digests of a toolchain's files, by name.
using Programs = std::map<std::string, Digest>;

struct RebuildLog {
  /// The last time that a file was compiled again, or replaced by one from other inputs.
  struct Change {
    std::string reason;
    /// What it had been made from until then.
    std::vector<Entry> entries;
    KJIT_FIELDS(reason, entries)
  };

  /// By path in the AOT directory.
  std::map<std::string, Change> changes;
  cache::DependencyLists lists;
  KJIT_FIELDS(changes, lists)
};

/// Gathers the changes of one build, before the build log takes them in.
class RebuildLogWriter {
 public:
  RebuildLogWriter(plan::Planner& planner, OutputState& state) : planner_(planner), state_(state) {}

  /// `reason` is why it was compiled, and empty where it was not.
  void note(const Variant& variant, const plan::Resolution& resolution, const std::string& reason);
  void save();

 private:
  plan::Planner& planner_;
  OutputState& state_;
  RebuildLog new_;
  std::vector<const Toolchain*> toolchains_;
};

RebuildLog load_rebuild_log(const std::string& out);
/// The files behind a key's "toolchain" or "host compiler" field; none where they are not known.
Programs load_programs(const std::string& out, const std::string& identity);

}  // namespace kjit::build
