#include "build/seal.hpp"

#include <poll.h>

#include "base/glob.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/record.hpp"
#include "base/secrets.hpp"
#include "base/temporary.hpp"

namespace kjit {
namespace {

std::string seal_path(const std::string& out) {
  return path::join(path::join(out, kOutputMarker), "seal");
}

/// A value may be a secret, and the seal only has to notice that it changes.
std::string fingerprint_of(const std::string& value, const Digest& question) {
  return value.empty() ? "" : sha256(question.hex() + value);
}

/// A generator's arguments are looked for as files, and a URL then has one slash after its scheme.
bool names_a_secret(const Observation& seen) {
  const std::string name = replace_all(seen.fact.path, ":/", "://");
  return digest_secrets(name) != name;
}

void store(const Seal& seal, const std::string& out) {
  try {
    replace_file(seal_path(out), record::encode(seal), out);
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

}  // namespace

Digest question_of(const Request& request, const std::string& out, const CachePlaces& cache,
                   const Digest& options) {
  Disk disk;
  return hash_value(std::tuple(request, out, cache, options, path::absolute("."),
                               disk.stamp("/proc/self/exe"), host_id()));
}

std::optional<Seal> check_seal(const std::string& out, const Digest& question,
                               const Environment& environment) {
  auto seal = record::decode<Seal>(try_read_file(seal_path(out)), seal_path(out));
  const auto is_unchanged = [&](const auto& variable) {
    return fingerprint_of(environment.get(variable.first), question) == variable.second;
  };
  Disk disk;
  if (!seal || seal->question != question || !std::ranges::all_of(seal->variables, is_unchanged) ||
      !disk.confirms(seal->observations) || !std::ranges::all_of(seal->entries, touch_entry)) {
    return std::nullopt;
  }
  // Files that were only touched need not be read next time.
  if (disk.files_hashed() > 0) {
    seal->observations = disk.observations();
    store(*seal, out);
  }
  return seal;
}

void write_seal(Seal seal, const Project& project) {
  const std::int64_t written = wall_clock_ns();
  for (const auto& [name, value] : project.environment.consulted()) {
    seal.variables[name] = fingerprint_of(value, seal.question);
  }
  seal.observations = project.disk.observations();
  append(seal.observations, project.outputs.observations());
  append(seal.entries, project.toolchains.entries());
  if (std::ranges::any_of(seal.observations, names_a_secret)) {
    remove_tree(seal_path(project.out));
    return;
  }
  store(seal, project.out);
  // An edit of an output in the clock tick of its writing would leave its stamp as it is.
  for (int tries = 0; tries < 20 && file_clock_ns() <= written; ++tries) {
    poll(nullptr, 0, 1);
  }
}

}  // namespace kjit
