#pragma once

#include <string>

#include "net/listing.hpp"

namespace kjit::fetch {

/// Throws unless all that `listing` would replace in `directory` belongs to an earlier copy of such
/// a directory. Naming a destination for a fetch or publish is no consent to overwrite other files.
void require_replaceable(const std::string& directory, const net::Listing& listing);

}  // namespace kjit::fetch
