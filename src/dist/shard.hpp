#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "dist/partition.hpp"
#include "dist/timings.hpp"
#include "plan/selection.hpp"

namespace kjit::dist {

/// In a shard's AOT directory, beside index.json.
constexpr const char* kShardFile = "shard.json";

/// One part of a build.
struct Shard {
  /// From 1.
  std::size_t number = 1;
  std::size_t count = 1;
  /// Equal for shards that had the same variants, sources and toolkit versions, and divided them
  /// alike.
  std::string plan;
  /// The paths of the artifacts that it builds whole, sorted.
  Strings artifacts;
  /// How many artifacts all shards have together.
  std::size_t total = 0;
  /// The libraries of which it compiles only some units. Not in the file.
  Assignments spread;
};

/// "I/N". Throws Fault::usage.
Shard parse_shard(std::string_view text);
/// Leaves the other shards' variants out of the selection, and fills in the rest of the shard.
/// Neither the cache nor where the project lies has a say. Every shard reports the skipped
/// variants.
Shard narrow_to_shard(plan::Planner& planner, plan::Selection& selection, Shard shard,
                      const Timings& timings, bool spreads);

std::string format_shard_file(const Shard& shard);
/// Throws Fault::failed for damage, naming `path`.
Shard parse_shard_file(std::string_view text, std::string_view path);

}  // namespace kjit::dist
