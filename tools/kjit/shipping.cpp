#include "shipping.hpp"

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "plan/faults.hpp"
#include "report/status.hpp"
#include "ship/verify.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

/// The output directory that has the AOT directory and a ledger, or nothing.
std::string output_directory_of(const std::string& directory) {
  const std::string given = path::absolute(directory);
  for (const auto& aot : {path::tidy(given), real_path(given)}) {
    if (path::name(aot) == "aot" && stamp_of_entry(ledger_path(path::parent(aot)))) {
      return path::parent(aot);
    }
  }
  return {};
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
  return find_shippable(named.empty() ? common.out : named);
}

void require_ready(const std::string& directory, const Filter& filter, const CommonOptions& common,
                   const Environment& environment) {
  constexpr std::size_t kMostShown = 20;
  const Listing listing = read_listing(directory);
  if (!listing.index) {
    return;
  }
  // Another command may have filled the directory since its ledger was written.
  const auto is_wanted = [&](const Artifact& artifact) {
    const auto listed = listing.sums.find(artifact.path);
    return (listed == listing.sums.end() ? "" : listed->second) == artifact.contents.sha256 &&
           passes({artifact.name, artifact.spec, artifact.archs, {artifact.path}}, filter);
  };
  std::map<std::string, Row> faults;
  for (const auto& lack : listing.index->lacking) {
    if (const Row row = row_of(lack); is_wanted(row.artifact)) {
      faults[lack.path] = row;
    }
  }
  if (const std::string out = output_directory_of(directory); !out.empty()) {
    const CachePlaces cache = choose_cache(common.cache_dir, common.cache_layers, environment);
    for (const auto& row : faults_of(out, load_ledger(out), is_wanted, cache, environment)) {
      faults[row.artifact.path] = row;
    }
  }
  if (faults.empty()) {
    return;
  }
  Strings lines;
  for (const auto& [path, row] : faults) {
    lines.push_back(fmt::format("{}: {}: {:.300}", path, to_string(row.state), row.reason));
  }
  if (lines.size() > kMostShown) {
    lines.resize(kMostShown);
    lines.push_back(fmt::format("and {} more", faults.size() - kMostShown));
  }
  throw Error(Fault::failed, fmt::format("{} is not ready:\n  {}", directory, join(lines, "\n  ")),
              "build them, or give them up with `kjit build --prune`");
}

void warn_of_lacks(const std::string& directory, const Index& index) {
  const std::string out = index.lacking.empty() ? output_directory_of(directory) : "";
  Strings paths;
  for (const auto& lack : out.empty() ? index.lacking : index_of(load_ledger(out)).lacking) {
    paths.push_back(lack.path);
  }
  if (!paths.empty()) {
    log::warning("{} lacks {} whose build failed or stopped, or that a build removed: {:.300}",
                 directory, plural(paths.size(), "artifact"), join(paths, ", "));
  }
}

}  // namespace kjit
