#include "plan/toolchains.hpp"

#include <mutex>

#include "base/log.hpp"
#include "base/machine.hpp"
#include "plan/action.hpp"
#include "toolchain/backend.hpp"

namespace kjit {
namespace {

struct Probe {
  Toolchain toolchain;
  std::vector<Observation> observations;
  KJIT_FIELDS(toolchain, observations)
};

/// A server finds its toolchains anew for each lookup.
void say_once(const std::string& choice) {
  static std::mutex mutex;
  static Strings said;
  const std::scoped_lock lock(mutex);
  if (!has(said, choice)) {
    log::info("{}", said.emplace_back(choice));
  }
}

std::string as_text(const Variables& variables) {
  Strings assignments;
  for (const auto& [name, value] : variables) {
    assignments.push_back(fmt::format("{}={}", name, value));
  }
  return quote_words(assignments);
}

}  // namespace

Toolchain Toolchains::probe(const Location& location) {
  constexpr double kPatience = 120;
  Key key = new_key("probe");
  key.add("location",
          quote_words({to_string(location.vendor), title_of(location.vendor, location.engine),
                       location.driver, location.companion, host_cpu()}));
  key.add("environment", as_text(locating_variables(environment_)));
  const Roots none;
  if (const auto stored = store_.fetch(key.digest(), {none})) {
    if (auto probe = wire::decode<Probe>(stored->second);
        probe && disk_.confirms(probe->observations)) {
      entries_.push_back(stored->first->path);
      return std::move(probe->toolchain);
    }
  }
  Disk disk;
  Workspace workspace({scratch_base(environment_), compiler_environment(environment_), kPatience});
  Probe probe{
      backend_for(location.vendor, location.engine).probe(location, environment_, workspace, disk),
      disk.observations()};
  probe.toolchain.engine = location.engine;
  disk_.confirms(probe.observations);
  try {
    entries_.push_back(store_.put({key}, {}, wire::encode(probe)).path);
  } catch (const Error& error) {
    // Hits need no writable cache, and a miss will say what is wrong with this one.
    log::debug("{}", error.what());
  }
  return std::move(probe.toolchain);
}

const Identified& Toolchains::of(Vendor vendor, Engine engine) {
  if (const auto known = found_.find({vendor, engine}); known != found_.end()) {
    return known->second;
  }
  Location location = backend_for(vendor, engine).locate(choices_, environment_, disk_);
  location.engine = engine;
  Identified found{probe(location)};
  const Toolchain& toolchain = found.toolchain;
  found.host_identity = fmt::format("{} {}", host_cpu(), hash_value(toolchain.host_files).hex());
  found.gpu_identity = fmt::format("{} {} {}", title_of(vendor, engine), toolchain.version,
                                   hash_value(toolchain.gpu_files).hex());
  found.variables = as_text(keyed_variables(environment_));
  say_once(fmt::format("{} {}: {} (from {})", title_of(vendor, engine), toolchain.version,
                       engine == Engine::triton ? toolchain.driver[0] : location.driver,
                       location.origin));
  if (vendor == Vendor::cuda && engine == Engine::driver &&
      toolchain.host[0] != location.companion) {
    say_once(fmt::format("host compiler: {}, since nvcc refuses {}", toolchain.host[0],
                         location.companion));
  } else if (!toolchain.host.empty()) {
    log::debug("host compiler: {}", toolchain.host[0]);
  }
  return found_[{vendor, engine}] = std::move(found);
}

void Toolchains::check(const Archs& archs, Engine engine) {
  for (const auto& arch : archs) {
    const Toolchain& toolchain = of(arch.vendor(), engine).toolchain;
    if (has(toolchain.archs, arch.is_ptx() ? arch.name : arch.processor())) {
      continue;
    }
    Archs known;
    for (const auto& name : toolchain.archs) {
      if (!Arch{name}.is_ptx()) {
        known.push_back({name});
      }
    }
    throw Error(Fault::usage,
                fmt::format("{} {} cannot build for {}", title_of(arch.vendor(), engine),
                            toolchain.version, arch.name),
                "it knows " + join(names_of(in_order(known)), " "));
  }
}

}  // namespace kjit
