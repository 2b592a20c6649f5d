#pragma once

#include <string>
#include <string_view>

#include "util/environment.hpp"

// A temporary file's name says which process on which host made it, so that what a killed
// process left behind can be told from what a live one is writing, without any lock.

namespace kjit::inline util {

constexpr std::string_view kTemporaryFile = ".kjit-tmp-";
constexpr std::string_view kScratchDirectory = "kjit-work-";

/// An identifier that all processes in one PID namespace share, until the next boot.
const std::string& host_id();
/// A unique name: the prefix, followed by HOST-PID-RANDOM.
std::string temporary_name(std::string_view prefix);
/// Removes those entries named by `temporary_name(prefix)` whose process is dead, or, where it ran
/// on another host, that have not changed for a day.
void collect_abandoned(const std::string& directory, std::string_view prefix);

/// TMPDIR where it is writable and its path is safe to give to compilers, otherwise a system
/// directory.
std::string scratch_base(const Environment& environment);

/// A private directory that lasts as long as the object.
class Scratch {
 public:
  explicit Scratch(const std::string& base);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace kjit::inline util
