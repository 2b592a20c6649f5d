#pragma once

#include <cstdint>
#include <string>

#include "net/endpoint.hpp"
#include "net/listing.hpp"
#include "util/quantity.hpp"

namespace kjit::fetch {

struct FetchRequest {
  net::Endpoint source;
  /// The SHA-256 of checksums.txt. Without it, whatever the server has is trusted.
  std::string sha256;
  std::string into;
  net::Network network;
  net::Filter filter;
  /// The size limit for files whose size no index states.
  std::uint64_t largest_file = kGiB;
  /// Whether `into` belongs to kjit alone, so that any file in it may be replaced.
  bool is_own_directory = false;
};

struct Fetched {
  /// The SHA-256 of the server's checksums.txt, or of the one that was made for a server without.
  std::string sha256;
  /// The counts leave out checksums.txt and index.json.
  std::size_t files = 0;
  std::size_t fetched = 0;
  std::uint64_t bytes = 0;
  /// "PATH: CAUSE" for each file that is still missing.
  Strings problems;
  Strings missing;
};

/// Gets what is missing or damaged. Where nothing is, it makes no request and writes nothing.
/// index.json and checksums.txt are written last, and only when all files have come; they then
/// list what is there, also from earlier fetches with other filters.
Fetched fetch_directory(const FetchRequest& request);

/// One message for a fetch that has problems.
std::string describe_problems(const FetchRequest& request, const Fetched& fetched);

}  // namespace kjit::fetch
