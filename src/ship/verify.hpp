#pragma once

#include <string>
#include <vector>

#include "net/listing.hpp"
#include "util/environment.hpp"

namespace kjit::ship {

struct Finding {
  /// A file's path relative to the directory, or a variant's name.
  std::string path;
  std::string cause;
};

using Findings = std::vector<Finding>;

/// The AOT directory: `directory` itself, or its aot/ if it is an output directory. Throws where
/// neither has a checksums.txt.
std::string find_shippable(const std::string& directory);

/// Throws, naming the files, if any listed file is missing or damaged.
void require_intact(const std::string& directory, const net::Checksums& sums);

struct Verification {
  std::string sha256;
  std::size_t files = 0;
  Findings problems;
  Findings warnings;
};

/// `pin` is the SHA-256 that checksums.txt must have, or empty. `provided` are globs on the
/// libraries and symbols that the loading process brings.
Verification verify_directory(const std::string& directory, const std::string& pin,
                              const Strings& provided, const Archs& gpus,
                              const Environment& environment);

}  // namespace kjit::ship
