#pragma once

#include <functional>
#include <optional>
#include <string>

#include "aot/host.hpp"
#include "aot/index.hpp"
#include "aot/query.hpp"
#include "util/disk.hpp"
#include "util/environment.hpp"

namespace kjit::aot {

struct Prebuilt {
  /// The file's absolute path.
  std::string path;
  Artifact artifact;
  /// The one of the artifact's architectures that the GPU will use.
  Arch arch;
  /// The content that had the right checksum.
  std::string bytes;
};

struct Lookup {
  std::optional<Prebuilt> found;
  /// "PATH: REASON" for each file of the variant that cannot load on the host.
  Strings refusals;
  /// "PATH: REASON" for each damaged, unreadable or vetoed file. Callers show these even after a
  /// hit.
  Strings warnings;
  /// After a miss, a sentence on the most similar variant and what differs, where there is one.
  std::string nearest;
};

/// A reason not to use a file that could be loaded, or nothing.
using Veto = std::function<std::string(const Prebuilt&)>;

/// AOT directories in order. It only reads, and starts no process. An index is read when first
/// needed and again when it has changed. Not for two threads at once.
class AotPath {
 public:
  /// Each of `directories` is an AOT directory, or an output directory that has one in aot/.
  explicit AotPath(const Strings& directories);

  /// The best file for the host in the first directory that has a usable one. Throws Fault::usage
  /// where the query fits several variants.
  Lookup find(const Query& query, const Host& host, const Veto& veto = {});
  /// The whole message for a miss: where it looked, the refusals and the nearest prebuilt.
  [[nodiscard]] std::string explain(const Query& query, const Host& host,
                                    const Lookup& lookup) const;

 private:
  struct Directory {
    std::string given;
    std::string root;
    std::optional<Stamp> stamp;
    Index index;
    std::string error;
  };
  static void refresh(Directory& directory);
  [[nodiscard]] std::string nearest(const Query& query, const Host& host) const;

  std::vector<Directory> directories_;
};

/// `given` (--aot), or where that is empty, KJIT_AOT_PATH.
Strings aot_directories(const Strings& given, const Environment& environment);

}  // namespace kjit::aot
