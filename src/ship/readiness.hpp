#pragma once

#include "cache/local/store.hpp"
#include "net/listing.hpp"

namespace kjit::ship {

/// Throws, naming them, where artifacts that pass the filter failed, were removed or are stale.
void require_ready(const std::string& directory, const net::Filter& filter,
                   const cache::CachePlaces& cache, const Environment& environment);
/// Warns of artifacts that failed or were removed. Their directory is still intact, so no checksum
/// shows that they are missing.
void warn_of_missing(const std::string& directory, const aot::Index& index);

}  // namespace kjit::ship
