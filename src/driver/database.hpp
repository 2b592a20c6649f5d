#pragma once

#include "build/builder.hpp"

namespace kjit::driver {

struct Database {
  /// With `exact`, the real compilers' commands.
  std::string text;
  /// False where a variant's sources could not be generated.
  bool is_complete = true;
};

/// Makes a compilation database, running only generators and templates. Without `exact`, it writes
/// OUT/compile_commands.json. What `request` and `archs` leave open is taken from the last build.
Database make_database(const Request& request, const Strings& archs, const std::string& out,
                       const cache::CachePlaces& cache, bool exact, Environment& environment);

}  // namespace kjit::driver
