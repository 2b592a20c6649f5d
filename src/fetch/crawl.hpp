#pragma once

#include "net/transport.hpp"

namespace kjit::fetch {

/// The files below an endpoint, by the HTML listings of its server. Only links that lead to an
/// entry of the listed directory itself are followed. Throws where a listing cannot be had.
Strings crawl(net::Transport& transport, const net::Endpoint& endpoint);

}  // namespace kjit::fetch
