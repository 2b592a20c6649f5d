// What fetch, pack, publish and verify share.
#pragma once

#include "common.hpp"
#include "remote/endpoint.hpp"
#include "remote/listing.hpp"
#include "target/arch.hpp"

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
Network network_from(const NetworkFlags& flags, const Environment& environment);
/// Gives the endpoint the token of --token-file.
Endpoint with_token(Endpoint endpoint, const NetworkFlags& flags);

/// Only those of --arch: no variable narrows what is shipped.
Archs given_archs(const CommonOptions& common);
/// The AOT directory that was named, or else that of --out.
std::string shipped_directory(const std::string& named, const CommonOptions& common);
/// Throws, naming them, where artifacts that pass the filter failed, were removed or are stale.
void require_ready(const std::string& directory, const Filter& filter, const CommonOptions& common,
                   const Environment& environment);
/// A failed build leaves a sound directory, which only lacks something.
void warn_of_lacks(const std::string& directory, const Index& index);

}  // namespace kjit
