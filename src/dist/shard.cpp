#include "dist/shard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "dist/jobs.hpp"
#include "util/log.hpp"
#include "util/machine.hpp"
#include "util/quantity.hpp"

namespace kjit::dist {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kShardVersion = 1;
constexpr std::size_t kMostShards = 100'000;

bool is_valid(const Shard& shard) {
  return shard.number >= 1 && shard.number <= shard.count && shard.count <= kMostShards;
}

/// A digest of a variant's settings and sources without any path, which is the same in every
/// checkout.
Digest portable_digest(const Variant& variant, plan::Planner& planner) {
  Strings words{variant.params, host_cpu(), planner.toolchain_of(variant).version};
  append(words, variant.kernels);
  for (const auto* texts : {&variant.defines, &variant.host_flags, &variant.gpu_flags}) {
    for (const auto& text : *texts) {
      words.push_back(contains(text.value, "/") ? "" : text.value);
    }
  }
  std::vector<Digest> files;
  for (const auto& source : variant.sources) {
    files.push_back(planner.disk.digest(source.path).value_or(Digest{}));
  }
  for (const auto& header : variant.generated) {
    files.push_back(planner.disk.digest(header.template_path).value_or(Digest{}));
  }
  return hash_value(std::tuple(words, variant.archs, hash_value(files)));
}

}  // namespace

Shard parse_shard(std::string_view text) {
  const auto slash = std::min(text.find('/'), text.size());
  Shard shard{parse_number(text.substr(0, slash)).value_or(0),
              parse_number(text.substr(std::min(slash + 1, text.size()))).value_or(0)};
  if (!is_valid(shard)) {
    throw Error(
        Fault::usage, fmt::format("--shard: cannot read '{}'", text),
        fmt::format("write I/N, such as 1/4, with I from 1 to N and N at most {}", kMostShards));
  }
  return shard;
}

Shard narrow_to_shard(plan::Planner& planner, plan::Selection& selection, Shard shard,
                      const Timings& timings, bool spreads) {
  // By path, so that the order of the manifests does not matter.
  std::map<std::string, const Variant*> by_path;
  for (const auto& variant : selection.variants) {
    if (variant.skipped.empty()) {
      by_path[planner.path_of(variant)] = &variant;
    }
  }
  Strings paths;
  VariantList variants;
  Hasher plan;
  plan.add(wire::encode(planner.request.mode));
  for (const auto& [path, variant] : by_path) {
    paths.push_back(path);
    variants.push_back(variant);
    plan.add(path + portable_digest(*variant, planner).hex());
  }
  if (!timings.empty() && !paths.empty() &&
      std::ranges::none_of(paths, [&](const auto& path) { return timings.contains(path); })) {
    log::warning("--timings names none of these artifacts, so shards are balanced by guesses");
  }
  const auto parts = partition(foresee_jobs(planner, variants, timings),
                               std::vector<unsigned>(shard.count, 1), spreads);
  for (const auto& part : parts) {
    plan.add(wire::encode(part.assignments));
  }
  shard.plan = plan.digest().hex();
  shard.total = paths.size();
  for (const auto& [artifact, assignment] : parts[shard.number - 1].assignments) {
    if (assignment.is_whole()) {
      shard.artifacts.push_back(paths[artifact]);
    } else {
      shard.spread[paths[artifact]] = assignment;
    }
  }
  selection.is_shard = true;
  selection.leave_out([&](const std::string& path) {
    return !path.empty() && !shard.spread.contains(path) &&
           !std::ranges::binary_search(shard.artifacts, path);
  });
  log::info("shard {}/{} of plan {:.12}: {} of {}{}", shard.number, shard.count, shard.plan,
            shard.artifacts.size(), plural(paths.size(), "artifact"),
            shard.spread.empty() ? "" : fmt::format(", and units of {} more", shard.spread.size()));
  return shard;
}

std::string format_shard_file(const Shard& shard) {
  const Json root{
      {"version", kShardVersion}, {"shard", shard.number},        {"of", shard.count},
      {"plan", shard.plan},       {"artifacts", shard.artifacts}, {"total", shard.total}};
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Shard parse_shard_file(std::string_view text, std::string_view path) {
  try {
    const Json root = Json::parse(text);
    if (const int version = root.at("version"); version != kShardVersion) {
      throw Error(Fault::failed, fmt::format("it has version {}, not {}", version, kShardVersion));
    }
    Shard shard{root.at("shard"), root.at("of"), root.at("plan"), root.at("artifacts"),
                root.at("total")};
    if (!is_valid(shard)) {
      throw Error(Fault::failed, fmt::format("there is no shard {}/{}", shard.number, shard.count));
    }
    std::ranges::sort(shard.artifacts);
    return shard;
  } catch (const std::exception& error) {
    throw Error(Fault::failed, fmt::format("cannot read {}: {}", path, error.what()));
  }
}

}  // namespace kjit::dist
