#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "build/builder.hpp"
#include "dist/partition.hpp"

// What the login node and the tasks say to each other. Each job array has a directory on the shared
// file system, named as the job is, with `order`, `script`, and INDEX.news and INDEX.log for each
// task. Whoever finds the directory can watch the array, so a rerun needs nothing else.

namespace kjit::dist {

/// What must be the same on a node for its entries to be hits for the planner.
struct ToolchainMark {
  Vendor vendor = Vendor::cuda;
  compiler::Engine engine = compiler::Engine::driver;
  std::string gpu_identity;
  std::string host_identity;
  std::string variables;
  KJIT_FIELDS(vendor, engine, gpu_identity, host_identity, variables)

  bool operator==(const ToolchainMark&) const = default;
};

/// What the tasks are to build.
struct ArrayRequest {
  std::vector<Assignments> tasks;
  /// The planner's, since a node has other GPUs.
  Archs archs;
  std::vector<ToolchainMark> toolchains;
  /// The planner's output directory, for messages.
  std::string out;
  /// Without a remote cache, a node must find the `cache_probe` in its own.
  bool shares_cache = true;
  /// What each task was given.
  double seconds = 0;
  std::uint64_t memory = 0;
  KJIT_FIELDS(tasks, archs, toolchains, out, shares_cache, seconds, memory)
};

/// One thing that a task has to tell.
struct Event {
  enum class Kind : std::uint8_t {
    started,
    /// A step has finished. `text` has its warnings.
    step,
    /// `text` is an error that ends the task, and `fault` its kind.
    fatal,
    ended,
  };
  struct Finished {
    enum class Result : std::uint8_t { done, failed, killed };
    std::string path;
    bool compiled = false;
    Result result = Result::done;
    std::string reason;
    std::string log;
    Digest key;
    KJIT_FIELDS(path, compiled, result, reason, log, key)
  };

  Kind kind = Kind::started;
  std::string node;
  std::string text;
  Fault fault = Fault::failed;
  std::vector<Finished> finished;
  /// The step's name, what it did and what it took; `per_goal` only where that is worth recording.
  std::string label;
  exec::Work work;
  Usage usage;
  cache::History::Name history;
  Usage per_goal;
  KJIT_FIELDS(kind, node, text, fault, finished, label, work, usage, history, per_goal)
};

ToolchainMark mark_of(plan::Planner& planner, Vendor vendor, compiler::Engine engine);

/// An empty file that the planner keeps in its cache while the array in `directory` lasts.
std::string cache_probe(const cache::CachePlaces& cache, const std::string& directory);
std::string task_file(const std::string& directory, std::size_t task, std::string_view suffix);
/// The order and the script, which runs `command`, and an empty file for each task's event.
void write_array(const std::string& directory, const ArrayRequest& order, const Strings& command);
std::optional<ArrayRequest> read_request(const std::string& directory);
void tell(const std::string& file, const Event& event);
/// What has come after `offset`, which moves on. A record that is not whole yet is left for later.
std::vector<Event> read_event(const std::string& file, std::size_t& offset);

}  // namespace kjit::dist
