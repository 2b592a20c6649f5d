#include "plan/ledger.hpp"

#include "base/glob.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/record.hpp"

namespace kjit {

Index index_of(const Ledger& ledger) {
  Index index;
  for (const auto& record : ledger.records) {
    if (record.second.has_file()) {
      index.artifacts.push_back(record.second.artifact);
    }
  }
  for (const auto& runtime : ledger.runtimes) {
    index.runtimes.push_back(runtime.second.runtime);
  }
  return index;
}

std::string ledger_path(const std::string& out) {
  return path::join(path::join(out, kOutputMarker), "ledger");
}

Ledger load_ledger(const std::string& out) {
  const auto stamp = stamp_of_entry(ledger_path(out));
  auto stored = record::decode<Ledger>(try_read_file(ledger_path(out)), ledger_path(out));
  const std::string index_path = out + "/aot/index.json";
  const auto text = try_read_file(index_path, kLargestIndex + 1);
  Ledger ledger = stored ? std::move(*stored) : Ledger{};
  ledger.read_at = stamp;
  if (!text || hash(*text) == ledger.index) {
    return ledger;
  }

  Index index;
  try {
    index = parse_index(*text, index_path);
  } catch (const Error& error) {
    if (error.fault() == Fault::usage) {
      throw;
    }
    log::warning("{}", error.what());
  }
  const auto digest_if_intact = [&](const std::string& path, const std::string& checksum) {
    const auto bytes = try_read_file(path::join(out + "/aot", path));
    return bytes && sha256(*bytes) == checksum ? std::optional(hash(*bytes)) : std::nullopt;
  };
  for (auto& artifact : index.artifacts) {
    if (const auto digest = ledger.records.contains(artifact.path)
                                ? std::nullopt
                                : digest_if_intact(artifact.path, artifact.contents.sha256)) {
      ledger.records[artifact.path] = {artifact, *digest};
    }
  }
  for (auto& runtime : index.runtimes) {
    if (const auto digest = digest_if_intact(runtime.path, runtime.sha256)) {
      ledger.runtimes.try_emplace(runtime.path, runtime, *digest);
    }
  }
  return ledger;
}

}  // namespace kjit
