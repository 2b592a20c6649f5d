#pragma once

#include <map>
#include <optional>
#include <string>

#include "cache/local/store.hpp"
#include "util/process.hpp"

namespace kjit::cache {

/// The time and memory that jobs took. It orders and admits jobs, and never changes a result.
class History {
 public:
  using Table = std::map<Digest, Usage>;
  /// What a job is called from one build to the next, and what it shares with sibling variants.
  struct Name {
    Digest own;
    Digest family;
    KJIT_FIELDS(own, family)
  };

  explicit History(const CachePlaces& places);

  /// The job's own last usage, or else the largest among its sibling variants.
  [[nodiscard]] std::optional<Usage> find(const Name& name) const;
  [[nodiscard]] std::optional<Usage> find_own(const Name& name) const {
    return find({name.own, name.own});
  }
  void note(const Name& name, const Usage& usage);
  /// Adds what was noted to the file, if it can.
  void save() const;

 private:
  std::string directory_;
  Table known_;
  Table noted_;
};

}  // namespace kjit::cache
