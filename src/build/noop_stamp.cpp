#include "build/noop_stamp.hpp"

#include <poll.h>

#include "util/glob.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/record.hpp"
#include "util/secrets.hpp"
#include "util/temporary.hpp"

namespace kjit::build {
namespace {

std::string noop_stamp_path(const std::string& out) {
  return path::join(path::join(out, kOutputMarker), "seal");
}

/// Hashes a variable's value, which may be a secret. The no-op stamp only has to notice a change.
std::string fingerprint_of(const std::string& value, const Digest& command) {
  return value.empty() ? "" : sha256(command.hex() + value);
}

/// Whether an observed path holds a secret. A generator's arguments are looked for as files, and a
/// URL then has one slash after its scheme.
bool names_a_secret(const Observation& seen) {
  const std::string name = replace_all(seen.dep.path, ":/", "://");
  return digest_secrets(name) != name;
}

void store(const NoopStamp& noop, const std::string& out) {
  try {
    replace_file(noop_stamp_path(out), record::encode(noop), out);
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

}  // namespace

Digest command_digest(const Request& request, const std::string& out,
                      const cache::CachePlaces& cache, const Digest& options) {
  Disk disk;
  return hash_value(std::tuple(request, out, cache, options, path::absolute("."),
                               disk.stamp("/proc/self/exe"), host_id()));
}

std::optional<NoopStamp> check_noop_stamp(const std::string& out, const Digest& command,
                                          const Environment& environment) {
  auto noop = record::decode<NoopStamp>(try_read_file(noop_stamp_path(out)), noop_stamp_path(out));
  const auto is_unchanged = [&](const auto& variable) {
    return fingerprint_of(environment.get(variable.first), command) == variable.second;
  };
  Disk disk;
  if (!noop || noop->command != command || !std::ranges::all_of(noop->variables, is_unchanged) ||
      !disk.confirms(noop->observations) ||
      !std::ranges::all_of(noop->entries, cache::touch_entry)) {
    return std::nullopt;
  }
  // Files that were only touched need not be read next time.
  if (disk.files_hashed() > 0) {
    noop->observations = disk.observations();
    store(*noop, out);
  }
  return noop;
}

void write_noop_stamp(NoopStamp noop, const plan::Planner& planner, const Disk& outputs) {
  const std::int64_t written = wall_clock_ns();
  for (const auto& [name, value] : planner.environment.consulted()) {
    noop.variables[name] = fingerprint_of(value, noop.command);
  }
  noop.observations = planner.disk.observations();
  append(noop.observations, outputs.observations());
  append(noop.entries, planner.toolchains.entries());
  if (std::ranges::any_of(noop.observations, names_a_secret)) {
    remove_tree(noop_stamp_path(planner.out));
    return;
  }
  store(noop, planner.out);
  // An edit of an output in the clock tick of its writing would leave its stamp as it is.
  for (int tries = 0; tries < 20 && file_clock_ns() <= written; ++tries) {
    poll(nullptr, 0, 1);
  }
}

}  // namespace kjit::build
