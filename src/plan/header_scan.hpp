#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "util/disk.hpp"

namespace kjit::plan {

/// The headers that a text could include from some directories, whichever way its conditions go.
/// It takes no compiler, so it is the same on a machine without one.
class HeaderScan {
 public:
  struct Reach {
    /// Of each name with the contents that it finds. It holds no path.
    Digest digest;
    /// The contents that were reached.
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
