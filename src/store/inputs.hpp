#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/disk.hpp"
#include "toolchain/roots.hpp"

namespace kjit {

/// By logical path.
using Facts = std::vector<Fact>;
using FactLists = std::map<Digest, Facts>;

/// The files that an action read, and the places where it found none.
struct Inputs {
  Facts own;
  /// Long lists, such as the toolkit's headers, are stored and checked once for all who share them.
  std::vector<Digest> shared;
  KJIT_FIELDS(own, shared)

  /// Whether they hold only for the build that recorded them.
  [[nodiscard]] bool is_passing() const;
};

/// Splits facts into an Inputs and the lists that it refers to.
Inputs share_out(const Facts& facts, FactLists& lists);

/// The files that were made for a variant. A compiler finds them under the root "gen".
struct Tree {
  std::map<std::string, std::string> files;

  [[nodiscard]] Fact::Is kind(const std::string& name) const;
};

/// Where an action's logical paths lead. Without a tree, "gen" is a directory like any other.
struct Site {
  const Roots& roots;
  const Tree* tree = nullptr;
};

/// Tells whether inputs are still what they were. Its answers last as long as the Disk's do.
class Checker {
 public:
  /// `load` gives nothing for a list that is missing or damaged.
  Checker(Disk& disk, std::function<std::optional<Facts>(const Digest&)> load)
      : disk_(disk), load_(std::move(load)) {}

  /// The first difference, such as "/a/b.h changed"; empty where there is none.
  std::string difference(const Inputs& inputs, const Site& site);
  /// Null unless `difference` has needed the list.
  [[nodiscard]] const Facts* list(const Digest& name) const;
  void refresh();

  /// Takes what could not be recorded to be as it was.
  bool trusts_passing = false;

 private:
  struct List {
    std::optional<Facts> facts;
    Strings roots;
    /// By where the list's roots lead.
    std::unordered_map<std::string, std::string> differences;
  };
  std::string first_difference(const Facts& facts, const Site& site);

  Disk& disk_;
  std::function<std::optional<Facts>(const Digest&)> load_;
  std::unordered_map<Digest, List> lists_;
};

}  // namespace kjit
