#pragma once

#include <string>
#include <vector>

#include "net/listing.hpp"
#include "util/environment.hpp"

namespace kjit::ship {

struct Finding {
  /// Of a file, relative to the directory; or a variant's name.
  std::string path;
  std::string cause;
};

using Findings = std::vector<Finding>;

/// DIR/aot where DIR is an output directory. Throws Fault::usage where there is no checksums.txt.
std::string find_shippable(const std::string& directory);

/// The listed files that are missing or damaged.
Findings check_files(const std::string& directory, const net::Checksums& sums);
/// Throws, naming the files, unless all are sound.
void require_sound(const std::string& directory, const net::Checksums& sums);
Strings unlisted_files(const std::string& directory, const net::Checksums& sums);

/// What keeps this host, with each of the GPUs, from loading a variant of that GPU's vendor. A
/// variant that is only for other GPUs goes to `notes`.
Findings check_host(const aot::Index& index, const Archs& gpus, Findings& notes);
/// The libraries and symbols that the dynamic loader cannot find for these libraries, apart from
/// names that `provided` matches. It runs none of their code.
Findings check_libraries(const std::string& directory, const Strings& libraries,
                         const Strings& provided, const Environment& environment);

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
