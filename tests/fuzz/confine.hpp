#pragma once

#include <string>

namespace kjit {

/// While it lives, a Disk finds nothing outside `directory`, which must hold no links. A fuzzed
/// manifest can compute any path, so filtering its text would not do.
class Confinement {
 public:
  explicit Confinement(const std::string& directory);
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;
  ~Confinement();
};

}  // namespace kjit
