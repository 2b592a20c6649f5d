#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/local/store.hpp"

// The directories that specs name in `prebuilt`, kept in the cache under downloads/SHA256.

namespace kjit::fetch {

struct Download {
  /// The URL without credentials.
  std::string url;
  std::string sha256;
  std::string directory;
  /// Relative to the directory and sorted, with checksums.txt among them.
  std::vector<aot::Runtime> files;
};

/// Returns a verified copy, and fetches it if need be. It obeys KJIT_MIRROR and KJIT_OFFLINE.
Download need_download(const std::string& url, const std::string& sha256, const cache::Store& store,
                       const Environment& environment);
/// Returns a whole copy if the cache has one. It makes no request and writes nothing.
std::optional<Download> find_download(const std::string& sha256, const cache::CachePlaces& places);

struct DownloadState {
  std::string url;
  std::string sha256;
  std::string directory;
  cache::Size size;
  /// Files that are listed but not there.
  std::uint64_t missing = 0;
};

std::vector<DownloadState> list_downloads(const cache::CachePlaces& places);
/// Removes all downloads, and returns what was freed.
cache::Size clear_downloads(const std::string& cache_directory);

}  // namespace kjit::fetch
