#include "shipping.hpp"

#include "ship/verify.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/quantity.hpp"

namespace kjit {

Options network_options(NetworkFlags& flags) {
  return {{"-j,--connections", "N", "Transfers at once (32)", &flags.connections},
          {"--retries", "N", "Further tries for each file (KJIT_RETRIES, or 5)", &flags.retries},
          {"--timeout", "TIME", "The longest stall (KJIT_TIMEOUT, or 30s)", &flags.timeout},
          {"--ca-bundle", "FILE", "The certificates to trust (KJIT_CA_BUNDLE)", &flags.ca_bundle},
          {"--proxy", "URL", "A proxy (https_proxy, http_proxy)", &flags.proxy},
          {"--token-file", "FILE", "Holds a bearer token (KJIT_TOKEN is the token)",
           &flags.token_file}};
}

net::Network network_from(const NetworkFlags& flags, const Environment& environment) {
  net::Network network = net::network_from(environment);
  if (!flags.connections.empty()) {
    network.connections = parse_count(flags.connections, "--connections");
    if (network.connections == 0 || network.connections > 256) {
      throw Error(Fault::usage, "--connections must be from 1 to 256");
    }
  }
  parse_option("--retries", flags.retries, parse_count, network.retries);
  parse_option("--timeout", flags.timeout, net::parse_timeout, network.timeout);
  if (!flags.ca_bundle.empty()) {
    network.ca_bundle = flags.ca_bundle;
  }
  network.proxy = flags.proxy;
  return network;
}

net::Endpoint with_token(net::Endpoint endpoint, const NetworkFlags& flags) {
  if (flags.token_file.empty()) {
    return endpoint;
  }
  const std::string text = try_read_file(flags.token_file, kMiB).value_or("");
  if (lines(trim(text)).size() != 1) {
    throw Error(Fault::usage, "--token-file must name a readable file of one line");
  }
  if (endpoint.kind == net::Endpoint::Kind::http) {
    endpoint.token = trim(text);
  }
  return endpoint;
}

std::string shipped_directory(const std::string& named, const CommonOptions& common) {
  return ship::find_shippable(named.empty() ? common.out : named);
}

}  // namespace kjit
