#pragma once

#include <map>
#include <set>
#include <string>

#include "store/inputs.hpp"
#include "toolchain/directives.hpp"
#include "toolchain/messages.hpp"

namespace kjit {

/// Paths that looked newer than the start of an action, and how they looked.
using Suspects = std::map<std::string, Stamp>;

/// Turns what a compiler said it read into facts, and makes sure that they were true all the while.
/// Make it before the compiler starts.
class Recorder {
 public:
  /// `known` is what the key already holds. A suspect of an earlier try that still looks the same
  /// has not changed, whatever the file server's clock says. `start_ns` is by that clock.
  /// `moment` is that of the build, for a result that holds only for it.
  Recorder(const Roots& roots, Facts known, Suspects earlier, std::int64_t start_ns,
           Digest moment = {});

  /// For a compile whose searches have to be retraced. `macros` may hold header names too.
  void add_includes(const Reads& reads, const Strings& macros, bool may_use_gch = false);
  /// For any other action.
  void add_files(const Reads& reads);
  /// After either, for a compile: __TIMESTAMP__, __DATE__ and __TIME__ unless they are fixed, and
  /// the copies of a header with #pragma once.
  void add_clocks(const Strings& macros, bool are_dates_fixed);
  /// Makes the result hold for this build only.
  void add_unknown(const std::string& reason);
  /// Why it does; empty where it does not.
  [[nodiscard]] const std::string& unknown() const { return unknown_; }

  /// Without the known ones.
  [[nodiscard]] Facts facts() const;
  /// Where this is not empty, the result may be of neither the old nor the new files.
  [[nodiscard]] const Suspects& changed() const { return changed_; }
  [[nodiscard]] const Suspects& suspects() const { return suspects_; }

 private:
  struct Search {
    Facts passed;
    Strings found;
  };

  /// Nothing but kjit writes there, and only before the action starts.
  static bool is_private(std::string_view logical) { return root_of(logical) == kGeneratedRoot; }
  bool add_content(const std::string& logical);
  void check_age(const std::string& path);
  void suspect(const std::string& path, const Stamp& stamp);
  /// Looks for a name as the preprocessor does. With `exhaustive`, goes on after the first file.
  Search search(const Strings& directories, const std::string& name, bool exhaustive);
  void follow(const Directives::Mention& mention, const std::string& includer,
              const SearchPath& path);
  void add_directories(const Reads& reads);
  void add_probe(const Search& search);
  void add_unnamed(const std::string& file, const SearchPath& path, const Strings& includers);

  const Roots& roots_;
  Facts known_;
  Suspects earlier_;
  std::int64_t start_ns_;
  Digest moment_;
  std::string unknown_;
  bool may_use_gch_ = false;
  Disk disk_;
  std::map<std::string, Strings> listed_before_;
  std::set<Fact> facts_;
  std::set<std::string> read_;
  std::set<std::uint64_t> read_sizes_;
  std::set<Digest> read_digests_;
  std::set<std::string> named_;
  std::set<std::string> followed_;
  std::set<std::string> aged_;
  Suspects suspects_;
  Suspects changed_;
};

}  // namespace kjit
