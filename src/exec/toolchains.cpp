#include "exec/toolchains.hpp"

#include <mutex>

#include "compiler/backend.hpp"
#include "compiler/deps/observed_reads.hpp"
#include "compiler/wrapper.hpp"
#include "exec/step.hpp"
#include "util/log.hpp"
#include "util/machine.hpp"

namespace kjit::exec {
namespace {

struct Probe {
  Toolchain toolchain;
  std::vector<Observation> observations;
  KJIT_FIELDS(toolchain, observations)
};

/// Logs each message once in a process, since a server finds its toolchains anew for each lookup.
void say_once(const std::string& choice) {
  static std::mutex mutex;
  static Strings said;
  const std::scoped_lock lock(mutex);
  if (!has(said, choice)) {
    log::info("{}", said.emplace_back(choice));
  }
}

/// Makes what a program read a part of the disk's observations.
void look_at(const compiler::Reads& reads, Disk& disk) {
  for (const auto& file : reads.files) {
    disk.digest(file);
  }
  for (const auto* paths : {&reads.absent, &reads.present}) {
    std::ranges::for_each(*paths, [&](const auto& path) { disk.kind(path); });
  }
  std::ranges::for_each(reads.listed, [&](const auto& path) { disk.list(path); });
  std::ranges::for_each(reads.links, [&](const auto& path) { disk.real(path); });
  if (!reads.unknown.empty()) {
    disk.holds({Dependency::Is::transient, "/", disk.build_id()}, "/");
  }
}

}  // namespace

std::string format_variables(const Variables& variables) {
  Strings assignments;
  for (const auto& [name, value] : variables) {
    assignments.push_back(fmt::format("{}={}", name, value));
  }
  return quote_words(assignments);
}

Toolchain Toolchains::probe(const compiler::Location& location) {
  constexpr double kTimeLimit = 120;
  Key key = new_key("probe");
  key.add("location", quote_words({target::to_string(location.vendor),
                                   compiler::title_of(location.vendor, location.engine),
                                   location.driver, location.companion, host_cpu()}));
  key.add("environment", format_variables(compiler::locating_variables(environment_)));
  const PathMap none;
  const auto find = [&](const Key& name) -> std::optional<Probe> {
    const auto stored = store_.fetch(name.digest(), {none});
    auto probe = stored ? wire::decode<Probe>(stored->second) : std::nullopt;
    if (!probe || !disk_.confirms(probe->observations)) {
      return std::nullopt;
    }
    entries_.push_back(stored->first->path);
    return probe;
  };
  // A wrapper may go by any variable, so its answers are kept for each environment.
  const auto for_wrapper = [&] {
    Key own = key;
    own.add("whole environment", environment_.digest());
    return own;
  };
  auto known = find(key);
  known = known && compiler::has_wrapper(known->toolchain) ? find(for_wrapper()) : known;
  if (known) {
    return std::move(known->toolchain);
  }
  Disk disk;
  compiler::Workspace::Settings settings{scratch_base(environment_),
                                         compiler::compiler_environment(environment_), kTimeLimit};
  settings.observes = location.engine == compiler::Engine::driver;
  compiler::Workspace workspace(settings);
  Probe probe{compiler::backend_for(location.vendor, location.engine)
                  .probe(location, environment_, workspace, disk)};
  const bool is_wrapped = compiler::has_wrapper(probe.toolchain);
  if (is_wrapped) {
    const compiler::Reads reads = compiler::reads_of_program(workspace);
    look_at(reads, disk);
    probe.toolchain.host_files["variables of the wrapper"] =
        hash_value(compiler::variables_named_in(reads.files, settings.environment));
  }
  probe.observations = disk.observations();
  probe.toolchain.engine = location.engine;
  disk_.confirms(probe.observations);
  try {
    if (is_wrapped) {
      entries_.push_back(store_.put({for_wrapper()}, {}, wire::encode(probe)).path);
      // The entry under the plain key only says that there is a wrapper.
      probe.observations.clear();
    }
    entries_.push_back(store_.put({key}, {}, wire::encode(probe)).path);
  } catch (const Error& error) {
    // Hits need no writable cache, and a miss will say what is wrong with this one.
    log::debug("{}", error.what());
  }
  return std::move(probe.toolchain);
}

const Identified& Toolchains::of(Vendor vendor, compiler::Engine engine) {
  if (const auto known = found_.find({vendor, engine}); known != found_.end()) {
    return known->second;
  }
  compiler::Location location =
      compiler::backend_for(vendor, engine).locate(choices_, environment_, disk_);
  location.engine = engine;
  Identified found{probe(location)};
  const Toolchain& toolchain = found.toolchain;
  found.host_identity = fmt::format("{} {}", host_cpu(), hash_value(toolchain.host_files).hex());
  found.gpu_identity = fmt::format("{} {} {}", compiler::title_of(vendor, engine),
                                   toolchain.version, hash_value(toolchain.gpu_files).hex());
  found.variables = format_variables(compiler::keyed_variables(environment_));
  say_once(fmt::format("{} {}: {} (from {})", compiler::title_of(vendor, engine), toolchain.version,
                       engine == compiler::Engine::triton ? toolchain.driver[0] : location.driver,
                       location.origin));
  if (vendor == Vendor::cuda && engine == compiler::Engine::driver &&
      toolchain.host[0] != location.companion) {
    say_once(fmt::format("host compiler: {}, since nvcc refuses {}", toolchain.host[0],
                         location.companion));
  } else if (!toolchain.host.empty()) {
    log::debug("host compiler: {}", toolchain.host[0]);
  }
  return found_[{vendor, engine}] = std::move(found);
}

void Toolchains::check(const Archs& archs, compiler::Engine engine) {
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
    const auto title = compiler::title_of(arch.vendor(), engine);
    throw Error(Fault::usage,
                fmt::format("{} {} cannot build for {}", title, toolchain.version, arch.name),
                "it knows " + join(target::names_of(target::in_order(known)), " "));
  }
}

}  // namespace kjit::exec
