#pragma once

#include <cstdint>
#include <string>

#include "base/process.hpp"

namespace kjit {

/// Shows how transfers get on: a bar on a terminal, and a line now and then anywhere else.
class Meter {
 public:
  /// `bytes` is 0 where the sizes are not known.
  Meter(std::string what, std::size_t files, std::uint64_t bytes = 0);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  /// Cheap enough to call at every step.
  void show(std::size_t files_done, std::uint64_t bytes_done);

 private:
  std::string what_;
  std::size_t files_;
  std::uint64_t bytes_;
  Stopwatch clock_;
  double next_;
};

}  // namespace kjit
