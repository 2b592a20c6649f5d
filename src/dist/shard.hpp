#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "dist/partition.hpp"
#include "dist/timings.hpp"
#include "plan/selection.hpp"

namespace kjit::dist {

/// The file that describes a shard. It lies in the shard's AOT directory, beside index.json.
constexpr const char* kShardFile = "shard.json";

/// One part of a build.
struct Shard {
  /// The shard's number, counted from 1.
  std::size_t number = 1;
  std::size_t count = 1;
  /// Equal for shards that had the same variants, sources and toolkit versions, and divided them
  /// alike.
  std::string plan;
  /// The paths of the artifacts that it builds whole, sorted.
  Strings artifacts;
  /// How many artifacts all shards have together.
  std::size_t total = 0;
  /// The libraries of which the shard compiles only some units. They are not in the shard's file.
  Assignments spread;
};

/// Parses the "I/N" of --shard. Throws Fault::usage.
Shard parse_shard(std::string_view text);
/// Leaves the other shards' variants out of the selection, and fills in the rest of the shard.
/// Neither the cache nor where the project lies has a say. Every shard reports the skipped
/// variants.
Shard narrow_to_shard(plan::Planner& planner, plan::Selection& selection, Shard shard,
                      const Timings& timings, bool spreads);

std::string format_shard_file(const Shard& shard);
/// Throws Fault::failed for a damaged file, naming `path`.
Shard parse_shard_file(std::string_view text, std::string_view path);

}  // namespace kjit::dist
