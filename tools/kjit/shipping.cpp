#include "shipping.hpp"

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "plan/ledger.hpp"
#include "ship/verify.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

/// A failed build leaves a sound directory, which only lacks something.
void warn_of_unfinished_build(const std::string& directory) {
  const std::string out = path::parent(directory);
  if (path::name(directory) != "aot" || !stamp_of_entry(ledger_path(out))) {
    return;
  }
  Strings lacking;
  for (const auto& [path, record] : load_ledger(out).records) {
    if (!record.has_file()) {
      lacking.push_back(path);
    }
  }
  if (!lacking.empty()) {
    log::warning("{} lacks {} whose build failed or stopped: {:.300}", directory,
                 plural(lacking.size(), "artifact"), join(lacking, ", "));
  }
}

}  // namespace

Options network_options(NetworkFlags& flags) {
  return {{"-j,--connections", "N", "Transfers at once (32)", &flags.connections},
          {"--retries", "N", "Further tries for each file (KJIT_RETRIES, or 5)", &flags.retries},
          {"--timeout", "TIME", "The longest stall (KJIT_TIMEOUT, or 30s)", &flags.timeout},
          {"--ca-bundle", "FILE", "The certificates to trust (KJIT_CA_BUNDLE)", &flags.ca_bundle},
          {"--proxy", "URL", "A proxy (https_proxy, http_proxy)", &flags.proxy},
          {"--token-file", "FILE", "Holds a bearer token (KJIT_TOKEN is the token)",
           &flags.token_file}};
}

Network network_from(const NetworkFlags& flags, const Environment& environment) {
  Network network = network_from(environment);
  if (!flags.connections.empty()) {
    network.connections = parse_count(flags.connections, "--connections");
    if (network.connections == 0 || network.connections > 256) {
      throw Error(Fault::usage, "--connections must be from 1 to 256");
    }
  }
  if (!flags.retries.empty()) {
    network.retries = parse_count(flags.retries, "--retries");
  }
  if (!flags.timeout.empty()) {
    network.timeout = parse_timeout(flags.timeout, "--timeout");
  }
  if (!flags.ca_bundle.empty()) {
    network.ca_bundle = flags.ca_bundle;
  }
  network.proxy = flags.proxy;
  return network;
}

Endpoint with_token(Endpoint endpoint, const NetworkFlags& flags) {
  if (flags.token_file.empty()) {
    return endpoint;
  }
  const std::string text = try_read_file(flags.token_file, kMiB).value_or("");
  if (lines(trim(text)).size() != 1) {
    throw Error(Fault::usage, "--token-file must name a readable file of one line");
  }
  if (endpoint.kind == Endpoint::Kind::http) {
    endpoint.token = trim(text);
  }
  return endpoint;
}

Archs given_archs(const CommonOptions& common) {
  return common.archs.empty() ? Archs{} : choose_archs(common.archs, Environment(), present_gpus);
}

std::string shipped_directory(const std::string& named, const CommonOptions& common) {
  std::string directory = find_shippable(named.empty() ? common.out : named);
  warn_of_unfinished_build(path::tidy(path::absolute(directory)));
  return directory;
}

}  // namespace kjit
