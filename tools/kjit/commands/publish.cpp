#include "ship/publish.hpp"

#include <nlohmann/json.hpp>

#include "ship/readiness.hpp"
#include "shipping.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/quantity.hpp"

namespace kjit {
namespace {

struct PublishFlags {
  Strings places;
  Strings extras;
  NetworkFlags network;
};

int publish_command(const CommonOptions& common, const PublishFlags& flags,
                    const Environment& environment) {
  if (flags.places.size() > 2) {
    throw Error(Fault::usage, "publish takes one directory and one URL");
  }
  if (!common.archs.empty()) {
    throw Error(Fault::usage, "publish takes a whole directory, and no --arch",
                "those who fetch it can pass --arch");
  }
  const net::Network network = network_from(flags.network, environment);
  const std::string directory =
      shipped_directory(flags.places.size() == 2 ? flags.places[0] : "", common);
  const net::Listing listing = net::read_listing(directory);
  const std::string pin = sha256(listing.text);
  const net::Endpoint target = with_token(
      net::parse_endpoint(replace_all(flags.places.back(), "{sha256}", pin), environment),
      flags.network);
  ship::require_ready(directory, {}, cache_from(common, environment), environment);
  const std::uint64_t bytes = ship::publish(directory, listing, flags.extras, target, network);
  const std::size_t files = listing.sums.size() + flags.extras.size() + 1;
  log::info("published {} ({}) to {}", plural(files, "file"), format_size(bytes), target.shown);
  const nlohmann::ordered_json row{
      {"url", target.shown}, {"sha256", pin}, {"files", files}, {"bytes", bytes}};
  print_result((common.json ? aot::dump_json(row) : pin) + "\n");
  return 0;
}

Subcommand describe_publish() {
  const auto flags = std::make_shared<PublishFlags>();
  Options options{
      {"PLACE", "", "[DIR] URL: the AOT directory (that of --out), and where it goes",
       &flags->places, true},
      {"--also", "FILE", "A further file, such as a report, that is not pinned", &flags->extras}};
  append(options, network_options(flags->network));
  return {"publish",
          "Upload an AOT directory, and print the hash to pin",
          {"kjit publish kjit-out/aot https://example.com/kernels/v1",
           "kjit publish 's3://bucket/kernels/{sha256}' --also kjit-out/status.json"},
          options,
          run_with(flags, publish_command)};
}

const Registration publish_registration(64, describe_publish);

}  // namespace
}  // namespace kjit
