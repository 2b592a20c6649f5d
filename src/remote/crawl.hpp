#pragma once

#include "remote/transport.hpp"

namespace kjit {

/// The files below an endpoint, by the HTML listings of its server. Only links that lead to an
/// entry of the listed directory itself are followed. Throws where a listing cannot be had.
Strings crawl(Transport& transport, const Endpoint& endpoint);

}  // namespace kjit
