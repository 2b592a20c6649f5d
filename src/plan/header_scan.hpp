#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "util/disk.hpp"

namespace kjit::plan {

/// Finds the headers that a text could include from some directories, whichever way its conditions
/// go. It runs no compiler, so it gives the same result on a machine without one.
class HeaderScan {
 public:
  struct Reach {
    /// A digest of each header name with the contents that the name finds. It covers no path.
    Digest digest;
    /// The digests of the headers that were reached.
    std::set<Digest> contents;
  };

  explicit HeaderScan(Disk& disk) : disk_(disk) {}

  /// `beside` is the directory of the text's file. `read` is called for a `content` that is new.
  const Reach& reach(const Digest& content, const std::function<std::string()>& read,
                     const std::string& beside, const Strings& directories);

 private:
  Disk& disk_;
  std::size_t generation_ = 0;
  std::map<Digest, Reach> known_;
};

}  // namespace kjit::plan
