#pragma once

#include <string>

#include "util/file.hpp"
#include "util/hash.hpp"

namespace kjit::inline util {

/// Any number of locks in one empty file: each is a byte range, chosen by a digest. The kernel
/// frees them when the object or its process ends, and the file is never deleted, so no lock goes
/// stale. Locks only spare repeated work, and where the file system has none, taking one succeeds.
class Locks {
 public:
  explicit Locks(const std::string& path);

  bool try_take(const Digest& name);
  /// Waits for the lock without a time limit, and logs now and then that it waits for `what`.
  void take(const Digest& name, std::string_view what);
  [[nodiscard]] bool is_taken(const Digest& name) const;

 private:
  Descriptor file_;
};

}  // namespace kjit::inline util
