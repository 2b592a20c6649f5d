#include "plan/ledger.hpp"

#include <filesystem>

#include "aot/choices.hpp"
#include "base/glob.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/record.hpp"

namespace kjit {
namespace {

/// The second record of a ledger file, which may have none.
struct Annex {
  std::string out;
  /// As JSON text.
  Strings choices;
  /// By path: an artifact's `chosen`, and where its choices are in the list.
  std::map<std::string, std::pair<Strings, std::size_t>> artifacts;
  KJIT_FIELDS(out, choices, artifacts)
};

Ledger decode_ledger(const std::optional<std::string>& bytes, const std::string& file) {
  auto ledger = record::decode<Ledger>(bytes, file);
  if (!bytes || !ledger) {
    return {};
  }
  const Annex annex =
      record::decode<Annex>(bytes->substr(record::size(*bytes)), file).value_or(Annex{});
  ledger->out = annex.out;
  std::vector<Choices> choices;
  for (const auto& text : annex.choices) {
    auto value = nlohmann::ordered_json::parse(text, nullptr, false);
    choices.push_back(are_choices(value)
                          ? std::make_shared<const nlohmann::ordered_json>(std::move(value))
                          : nullptr);
  }
  for (const auto& [path, own] : annex.artifacts) {
    if (const auto found = ledger->records.find(path);
        found != ledger->records.end() && own.second < choices.size()) {
      found->second.artifact.chosen = own.first;
      found->second.artifact.choices = choices[own.second];
    }
  }
  return std::move(*ledger);
}

Ledger::Record record_of(const Lack& lack) {
  Ledger::Record record{
      {lack.name, lack.spec, "{}", lack.archs[0].vendor(), lack.archs, lack.path}};
  record.failure = lack.why == Lack::Why::failed ? describe(lack.why) : "";
  return lack.why == Lack::Why::removed ? record.removed() : record;
}

}  // namespace

Lack::Why Ledger::Record::why_lacking() const {
  return !failure.empty()      ? Lack::Why::failed
         : content == Digest{} ? Lack::Why::stopped
                               : Lack::Why::removed;
}

Ledger::Record Ledger::Record::removed() const {
  return {{artifact.name, artifact.spec, artifact.params, artifact.vendor, artifact.archs,
           artifact.path},
          hash(artifact.path),
          manifest,
          mode};
}

std::string format_ledger(const Ledger& ledger, const std::string& out) {
  Annex annex{out};
  std::map<Choices, std::size_t> places;
  for (const auto& [path, record] : ledger.records) {
    if (const Choices& choices = record.artifact.choices) {
      const auto [place, is_new] = places.try_emplace(choices, places.size());
      if (is_new) {
        annex.choices.push_back(dump_json(*choices));
      }
      annex.artifacts[path] = {record.artifact.chosen, place->second};
    }
  }
  return record::encode(ledger) + record::encode(annex);
}

Index index_of(const Ledger& ledger) {
  Index index;
  for (const auto& [path, record] : ledger.records) {
    const Artifact& artifact = record.artifact;
    if (record.has_file()) {
      index.artifacts.push_back(artifact);
    } else if (!artifact.archs.empty()) {
      index.lacking.push_back(
          {artifact.name, artifact.spec, artifact.archs, path, record.why_lacking()});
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

namespace {

/// Where the output directory has moved or was copied, the manifests may have gone with it.
void follow_move(Ledger& ledger, const std::string& out) {
  if (ledger.out.empty() || ledger.out == out) {
    return;
  }
  Disk disk;
  const auto follow = [&](std::string& manifest) {
    const auto way = std::filesystem::path(manifest).lexically_relative(ledger.out);
    if (std::string moved = (out / way).lexically_normal().native(); disk.is_file(moved)) {
      manifest = std::move(moved);
    }
  };
  std::ranges::for_each(ledger.request.manifests, follow);
  for (auto& record : ledger.records) {
    follow(record.second.manifest);
  }
}

}  // namespace

Ledger load_ledger(const std::string& out) {
  const auto stamp = stamp_of_entry(ledger_path(out));
  Ledger ledger = decode_ledger(try_read_file(ledger_path(out)), ledger_path(out));
  const std::string index_path = out + "/aot/index.json";
  const auto text = try_read_file(index_path, kLargestIndex + 1);
  ledger.read_at = stamp;
  follow_move(ledger, out);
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
    if (!ledger.records.contains(artifact.path)) {
      const auto digest = digest_if_intact(artifact.path, artifact.contents.sha256);
      ledger.records[artifact.path] =
          digest ? Ledger::Record{artifact, *digest} : Ledger::Record{artifact}.removed();
    }
  }
  for (const auto& lack : index.lacking) {
    ledger.records.try_emplace(lack.path, record_of(lack));
  }
  for (auto& runtime : index.runtimes) {
    if (const auto digest = digest_if_intact(runtime.path, runtime.sha256)) {
      ledger.runtimes.try_emplace(runtime.path, runtime, *digest);
    }
  }
  return ledger;
}

}  // namespace kjit
