#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "build/builder.hpp"
#include "dist/partition.hpp"

// The files through which the login node and the tasks communicate. Each job array has a directory
// on the shared file system, named as the job is, with `order` (an ArrayRequest), `script`, and for
// each task INDEX.news (its events) and INDEX.log. Whoever finds the directory can watch the array,
// so a rerun needs nothing else.

namespace kjit::dist {

/// What must be the same on a node for its entries to be hits for the planner.
struct ToolchainId {
  Vendor vendor = Vendor::cuda;
  compiler::Engine engine = compiler::Engine::driver;
  std::string gpu_identity;
  std::string host_identity;
  std::string variables;
  KJIT_FIELDS(vendor, engine, gpu_identity, host_identity, variables)

  bool operator==(const ToolchainId&) const = default;
};

/// What the tasks are to build.
struct ArrayRequest {
  std::vector<Assignments> tasks;
  /// The planner's architectures, since a node has other GPUs.
  Archs archs;
  std::vector<ToolchainId> toolchains;
  /// The planner's output directory, for messages.
  std::string out;
  /// Without a remote cache, a node must find the `cache_probe` in its own.
  bool shares_cache = true;
  /// The time and memory that each task was given.
  double seconds = 0;
  std::uint64_t memory = 0;
  KJIT_FIELDS(tasks, archs, toolchains, out, shares_cache, seconds, memory)
};

/// One record in a task's event file.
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

ToolchainId toolchain_id(plan::Planner& planner, Vendor vendor, compiler::Engine engine);

/// An empty file that the planner keeps in its cache while the array in `directory` lasts.
std::string cache_probe(const cache::CachePlaces& cache, const std::string& directory);
std::string task_file(const std::string& directory, std::size_t task, std::string_view suffix);
/// Writes the request, the script that runs `command`, and an empty event file for each task.
void write_array(const std::string& directory, const ArrayRequest& request, const Strings& command);
std::optional<ArrayRequest> read_request(const std::string& directory);
void append_event(const std::string& file, const Event& event);
/// The events after `offset`, which moves past them. A record that is not whole yet is left for
/// later.
std::vector<Event> read_events(const std::string& file, std::size_t& offset);

}  // namespace kjit::dist
