#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/builder.hpp"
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
    /// The entries that the file had been made from until then.
    std::vector<Entry> entries;
    KJIT_FIELDS(reason, entries)
  };

  /// By path in the AOT directory.
  std::map<std::string, Change> changes;
  cache::DependencyLists lists;
  KJIT_FIELDS(changes, lists)
};

/// Records the changes of one build. Call it before the build log takes in the build's results.
void update_rebuild_log(plan::Planner& planner, OutputState& output,
                        const std::vector<VariantState>& states);

RebuildLog load_rebuild_log(const std::string& out);
/// The files behind a key's "toolchain" or "host compiler" field; none where they are not known.
Programs load_programs(const std::string& out, const std::string& identity);

}  // namespace kjit::build
