#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/store.hpp"

// The directories that specs name in `prebuilt`, kept in the cache under downloads/SHA256.

namespace kjit {

struct Download {
  /// Without credentials.
  std::string url;
  std::string sha256;
  std::string directory;
  /// Relative to the directory and sorted, with checksums.txt among them.
  std::vector<Runtime> files;
};

/// Verified, and fetched where need be. It obeys KJIT_MIRROR and KJIT_OFFLINE.
Download need_download(const std::string& url, const std::string& sha256, const Store& store,
                       const Environment& environment);
/// Makes no request and writes nothing. Nothing unless a whole copy is there.
std::optional<Download> find_download(const std::string& sha256, const CachePlaces& places);

struct DownloadState {
  std::string url;
  std::string sha256;
  std::string directory;
  Size size;
  /// Files that are listed but not there.
  std::uint64_t missing = 0;
};

std::vector<DownloadState> list_downloads(const CachePlaces& places);
/// Returns what was freed.
Size clear_downloads(const std::string& cache_directory);

}  // namespace kjit
