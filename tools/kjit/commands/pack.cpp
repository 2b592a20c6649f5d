#include "ship/pack.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "ship/readiness.hpp"
#include "ship/wheel.hpp"
#include "shipping.hpp"
#include "util/error.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit {
namespace {

struct PackFlags : ship::PackRequest {
  std::string format = "tar.zst";
  std::string version;
  Strings splits;
  std::string max_size;
};

ship::PackRequest pack_request(const CommonOptions& common, const PackFlags& flags) {
  const bool is_wheel = is_one_of(flags.format, {"wheel", "whl"});
  if (!is_wheel && !is_one_of(flags.format, {"tar.zst", "tar"})) {
    throw Error(Fault::usage, fmt::format("--format is '{}', not tar.zst or wheel", flags.format));
  }
  if (flags.name.empty() || path::plain_name(flags.name) != flags.name ||
      ship::distribution_name(flags.name.substr(0, 1)).empty()) {
    throw Error(Fault::usage, fmt::format("--name is '{}'", flags.name),
                "start it with a letter or digit, and use only those and . _ + -");
  }
  if (!flags.version.empty() && !ship::is_wheel_version(flags.version)) {
    throw Error(Fault::usage, fmt::format("--version is '{}'", flags.version),
                "write it as pip does: 1.2, 1.2rc1, 1.2.post1, 1.2.dev3 or 1.2+cu130");
  }
  if (flags.into.empty()) {
    throw Error(Fault::usage, "--into is empty");
  }
  ship::PackRequest request = flags;
  if (is_wheel) {
    request.wheel_version = flags.version.empty() ? "0.0.0" : flags.version;
  } else if (!flags.version.empty()) {
    request.name += "-" + flags.version;
  }
  const std::string splits = join(flags.splits, ",");
  for (const auto way : split(splits, ", ")) {
    if (!is_one_of(way, {"arch", "spec", "name"})) {
      throw Error(Fault::usage, fmt::format("--split is '{}', not arch, spec or name", way));
    }
    (way == "arch" ? request.by_arch : way == "spec" ? request.by_spec : request.by_name) = true;
  }
  parse_option("--max-size", flags.max_size, parse_size, request.largest);
  request.filter.archs = target::given_archs(common.archs);
  request.directory = shipped_directory(flags.directory, common);
  return request;
}

int pack_command(const CommonOptions& common, const PackFlags& flags,
                 const Environment& environment) {
  const ship::PackRequest request = pack_request(common, flags);
  ship::require_ready(request.directory, request.filter, cache_from(common, environment),
                      environment);
  auto rows = nlohmann::ordered_json::array();
  std::string paths;
  for (const auto& each : ship::pack(request)) {
    rows.push_back({{"path", each.path},
                    {"sha256", each.sha256},
                    {"bytes", each.bytes},
                    {"artifacts", each.artifacts}});
    paths += each.path + "\n";
  }
  print_result(common.json ? aot::dump_json({{"packs", rows}}) + "\n" : paths);
  return 0;
}

Subcommand describe_pack() {
  const auto flags = std::make_shared<PackFlags>();
  return {"pack",
          "Make archives or wheels of an AOT directory",
          {"kjit pack", "kjit pack --format wheel --name my-kernels --version 1.2 --split arch",
           "kjit pack kjit-out/aot --max-size 100M --into dist"},
          {{"DIR", "", "The AOT directory (that of --out)", &flags->directory},
           {"--into", "DIR", "Where the packs go (dist)", &flags->into},
           {"--format", "FORMAT", "tar.zst, the default, or wheel", &flags->format},
           {"--name", "NAME", "What the packs' names start with (kernels)", &flags->name},
           {"--version", "VERSION", "Their version (0.0.0 for a wheel)", &flags->version},
           {"--only", "GLOB", "Only binaries with such a name, spec or path", &flags->filter.only},
           {"--split", "LIST", "One pack for each arch, spec or name", &flags->splits},
           {"--max-size", "SIZE", "Split so that no pack is larger", &flags->max_size}},
          run_with(flags, pack_command)};
}

const Registration pack_registration(62, describe_pack);

}  // namespace
}  // namespace kjit
