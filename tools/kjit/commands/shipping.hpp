// What fetch, pack, publish and verify share.
#pragma once

#include "common.hpp"
#include "net/endpoint.hpp"
#include "target/choose.hpp"

namespace kjit {

struct NetworkFlags {
  std::string connections;
  std::string retries;
  std::string timeout;
  std::string ca_bundle;
  std::string proxy;
  std::string token_file;
};

Options network_options(NetworkFlags& flags);
net::Network network_from(const NetworkFlags& flags, const Environment& environment);
/// Gives the endpoint the token of --token-file.
net::Endpoint with_token(net::Endpoint endpoint, const NetworkFlags& flags);

/// The AOT directory that was named, or else that of --out.
std::string shipped_directory(const std::string& named, const CommonOptions& common);

}  // namespace kjit
