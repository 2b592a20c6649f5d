#include "dist/timings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "aot/index.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::dist {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kTimingsVersion = 1;

void add(Timings& timings, const std::string& artifact, const std::string& job,
         const Usage& usage) {
  Usage& known = timings[artifact][job];
  known = {std::max(known.seconds, usage.seconds), std::max(known.peak_bytes, usage.peak_bytes)};
}

double number_in(const Json& row, const char* key, double most) {
  const double value = row.at(key);
  if (value < 0 || value > most) {
    throw Error(Fault::usage, fmt::format("'{}' is {}", key, value));
  }
  return value;
}

/// Adds the rows of one timings file. Throws Fault::usage, naming `path`.
void add_file(Timings& timings, std::string_view text, std::string_view path) {
  constexpr double kLongest = 1e7;
  constexpr double kLargest = 1e15;
  try {
    const Json root = Json::parse(text);
    if (const int version = root.at("version"); version != kTimingsVersion) {
      throw Error(Fault::usage, fmt::format("it has version {}, not {}", version, kTimingsVersion));
    }
    for (const auto& row : root.at("jobs")) {
      add(timings, row.at("artifact"), row.at("job"),
          {number_in(row, "seconds", kLongest),
           static_cast<std::uint64_t>(number_in(row, "peak_bytes", kLargest))});
    }
  } catch (const std::exception& error) {
    throw Error(Fault::usage, fmt::format("{} is not a timings file: {}", path, error.what()),
                "make one with `kjit build --write-timings FILE`");
  }
}

}  // namespace

Timings load_timings(const Strings& paths) {
  Timings all;
  for (const auto& given : paths) {
    Strings files;
    for (const auto& name : list_directory(given)) {
      if (name.ends_with(".json")) {
        files.push_back(path::join(given, name));
      }
    }
    if (files.empty()) {
      files.push_back(given);
    }
    for (const auto& file : files) {
      // Going on without it would give this shard another partition than the others have.
      const auto text = try_read_file(file);
      if (!text) {
        throw Error(Fault::usage, fmt::format("--timings: cannot read {}", file),
                    "name a file, or a directory that has .json files");
      }
      add_file(all, *text, file);
    }
  }
  return all;
}

std::string format_timings(const Timings& timings) {
  Strings rows;
  for (const auto& [artifact, jobs] : timings) {
    for (const auto& [job, usage] : jobs) {
      rows.push_back(fmt::format(
          R"(  {{"artifact": {}, "job": {}, "seconds": {:.3f}, "peak_bytes": {}}})",
          aot::dump_json(artifact), aot::dump_json(job), usage.seconds, usage.peak_bytes));
    }
  }
  return fmt::format("{{\"version\": {}, \"jobs\": [\n{}\n]}}\n", kTimingsVersion,
                     join(rows, ",\n"));
}

}  // namespace kjit::dist
