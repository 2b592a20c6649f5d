#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/project.hpp"

// What an output directory keeps beside its ledger, only so that `explain` can look back. Losing
// it costs nothing else, so nothing here fails for a file that cannot be read or written.

namespace kjit {

/// The digests of a toolchain's files, by name.
using Programs = std::map<std::string, Digest>;

struct Past {
  /// The last time that a file was compiled again, or replaced by one from other inputs.
  struct Change {
    std::string reason;
    /// What it had been made from until then.
    std::vector<Entry> entries;
    KJIT_FIELDS(reason, entries)
  };

  /// By path in the AOT directory.
  std::map<std::string, Change> changes;
  FactLists lists;
  KJIT_FIELDS(changes, lists)
};

/// Gathers the changes of one build, before the ledger takes them in.
class PastWriter {
 public:
  explicit PastWriter(Project& project) : project_(project) {}

  /// `reason` is why it was compiled, and empty where it was not.
  void note(const Variant& variant, const Resolution& resolution, const std::string& reason);
  void save();

 private:
  Project& project_;
  Past new_;
  std::vector<const Toolchain*> toolchains_;
};

Past load_past(const std::string& out);
/// The files behind a key's "toolchain" or "host compiler" field; none where they are not known.
Programs load_programs(const std::string& out, const std::string& identity);

}  // namespace kjit
