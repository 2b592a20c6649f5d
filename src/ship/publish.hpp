#pragma once

#include <cstdint>
#include <string>

#include "net/endpoint.hpp"
#include "net/listing.hpp"

namespace kjit::ship {

/// Uploads the listed files, then `extras` (such as a report; they are not pinned), then index.json
/// and last checksums.txt, so that no reader finds a listing whose files are not there yet. Returns
/// the bytes sent, and throws at the first file that cannot be.
std::uint64_t publish(const std::string& directory, const net::Listing& listing,
                      const Strings& extras, const net::Endpoint& target,
                      const net::Network& network);

}  // namespace kjit::ship
