#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "net/listing.hpp"

namespace kjit::ship {

struct PackRequest {
  std::string directory;
  std::string into = "dist";
  std::string name = "kernels";
  /// The version of a wheel. Without it the packs are .tar.zst files.
  std::string wheel_version;
  net::Filter filter;
  bool by_arch = false;
  bool by_spec = false;
  bool by_name = false;
  /// The size cap for each pack, in bytes.
  std::uint64_t largest = UINT64_MAX;
};

struct Pack {
  std::string path;
  std::string sha256;
  std::uint64_t bytes = 0;
  std::size_t artifacts = 0;
};

/// Each pack holds a whole AOT directory, and each artifact is in exactly one. None is put in place
/// unless all can be written.
std::vector<Pack> pack(const PackRequest& request);

}  // namespace kjit::ship
