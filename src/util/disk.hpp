#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "util/hash.hpp"
#include "util/text.hpp"

namespace kjit::inline util {

/// Something that was true of a path.
struct Dependency {
  enum class Is : std::uint8_t {
    absent,
    file,
    directory,
    content,
    listing,
    located,
    /// Of its times, which its mode moves too.
    dated,
    /// It holds for one Disk alone, and stands for whatever nobody could record.
    passing,
    /// As `content`, of a shared library that goes wherever the result goes.
    shipped,
    /// Of two paths with a NUL between them: whether they are one file, and of one age.
    alike,
  };
  Is is = Is::absent;
  std::string path;
  /// Of the content, of the names in the directory, or of the real path.
  Digest digest;
  KJIT_FIELDS(is, path, digest)

  auto operator<=>(const Dependency&) const = default;
};

/// Changes whenever a file does: no call can set a ctime back.
struct Stamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;
  KJIT_FIELDS(device, inode, size, modified_ns, changed_ns)

  bool operator==(const Stamp&) const = default;
};

/// A fact, with the stamp under which a file's content need not be read again, or an empty one.
struct Observation {
  Dependency dep;
  Stamp stamp;
  KJIT_FIELDS(dep, stamp)
};

/// The clock that file systems stamp with.
std::int64_t file_clock_ns();
/// The exact time, which that clock follows in ticks.
std::int64_t wall_clock_ns();
/// True where a change at or after `time_ns` could have left the timestamp `stamp_ns`.
bool is_as_new_as(std::int64_t stamp_ns, std::int64_t time_ns);
/// Of the link itself where the path names one.
std::optional<Stamp> stamp_of_entry(const std::string& path);

/// A steady view of the file system. It looks at each path once, and keeps all that it saw: what
/// was worked out through a Disk holds as long as its observations do.
class Disk {
 public:
  /// absent, file or directory, after following links.
  Dependency::Is kind(const std::string& path) { return look(path).kind; }
  bool is_file(const std::string& path) { return kind(path) == Dependency::Is::file; }
  bool is_directory(const std::string& path) { return kind(path) == Dependency::Is::directory; }
  const Stamp& stamp(const std::string& path) { return look(path).stamp; }
  /// Nothing for what is not a readable file.
  std::optional<Digest> digest(const std::string& path);
  std::string read(const std::string& path, std::size_t limit = SIZE_MAX);
  const Strings& list(const std::string& directory);
  const std::string& real(const std::string& path);

  /// The digests of the facts `dated` and `alike`.
  Digest date(const std::string& path);
  Digest likeness(const std::string& one, const std::string& other);
  /// Checks a fact against `path`, which stands in for the fact's own.
  bool holds(const Dependency& dep, const std::string& path);
  /// Takes the stamps on trust, then checks every fact.
  bool confirms(const std::vector<Observation>& observations);
  /// Spares reading those files whose stamps are still the same.
  void trust(const std::vector<Observation>& observations);
  /// Notes a file that this process has just written, or with no digest, removed.
  void wrote(const std::string& path, const std::optional<Digest>& digest);
  /// Looks anew from here on. What was seen so far stays among the observations.
  void refresh();
  /// Counts the refreshes, so that others know when to forget what they worked out.
  [[nodiscard]] std::size_t generation() const { return generation_; }

  [[nodiscard]] std::vector<Observation> observations() const;
  /// The digest of this view's `passing` fact.
  [[nodiscard]] const Digest& moment();
  /// How many files had to be read because no stamp vouched for them.
  [[nodiscard]] std::size_t files_hashed() const { return files_hashed_; }

 private:
  struct Seen {
    Dependency::Is kind = Dependency::Is::absent;
    bool regular = false;
    /// Whether any later change is sure to alter the stamp.
    bool settled = false;
    Stamp stamp;
    std::optional<Digest> digest;
  };
  Seen& look(const std::string& path);

  std::unordered_map<std::string, Seen> seen_;
  std::unordered_map<std::string, Strings> listings_;
  std::unordered_map<std::string, std::string> reals_;
  std::unordered_map<std::string, std::pair<Stamp, Digest>> trusted_;
  std::vector<Observation> earlier_;
  std::optional<Digest> moment_;
  std::size_t files_hashed_ = 0;
  std::size_t generation_ = 0;
};

}  // namespace kjit::inline util
