#pragma once

#include <string>

#include "net/listing.hpp"

namespace kjit::fetch {

/// Throws unless all that `listing` would replace in `directory` belongs to an earlier copy of such
/// a directory. Whoever names a place to fetch or publish to has not named the files in it.
void require_replaceable(const std::string& directory, const net::Listing& listing);

}  // namespace kjit::fetch
