#include "build/build_log.hpp"

#include <filesystem>

#include "aot/choices.hpp"
#include "util/glob.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/record.hpp"

namespace kjit::build {
namespace {

using Why = aot::Lack::Why;

/// The optional second record of a build log file.
struct Extension {
  std::string out;
  /// The distinct choices of the artifacts' specs, as JSON text.
  Strings choices;
  /// By path: an artifact's `chosen`, and where its choices are in the list.
  std::map<std::string, std::pair<Strings, std::size_t>> artifacts;
  KJIT_FIELDS(out, choices, artifacts)
};

BuildLog decode_build_log(const std::optional<std::string>& bytes, const std::string& file) {
  auto build_log = record::decode<BuildLog>(bytes, file);
  if (!bytes || !build_log) {
    return {};
  }
  const Extension extension =
      record::decode<Extension>(bytes->substr(record::size(*bytes)), file).value_or(Extension{});
  build_log->out = extension.out;
  std::vector<aot::Choices> choices;
  for (const auto& text : extension.choices) {
    auto value = nlohmann::ordered_json::parse(text, nullptr, false);
    choices.push_back(aot::are_choices(value)
                          ? std::make_shared<const nlohmann::ordered_json>(std::move(value))
                          : nullptr);
  }
  for (const auto& [path, own] : extension.artifacts) {
    if (const auto found = build_log->records.find(path);
        found != build_log->records.end() && own.second < choices.size()) {
      found->second.artifact.chosen = own.first;
      found->second.artifact.choices = choices[own.second];
    }
  }
  return std::move(*build_log);
}

BuildLog::Record record_of(const aot::Lack& lack) {
  BuildLog::Record record{
      {lack.name, lack.spec, "{}", lack.archs[0].vendor(), lack.archs, lack.path}};
  record.failure = lack.why == Why::failed ? describe(lack.why) : "";
  return lack.why == Why::removed ? record.removed() : record;
}

/// Where the output directory has moved or was copied, the manifests may have gone with it.
void follow_move(BuildLog& build_log, const std::string& out) {
  if (build_log.out.empty() || build_log.out == out) {
    return;
  }
  Disk disk;
  const auto follow = [&](std::string& manifest) {
    const auto way = std::filesystem::path(manifest).lexically_relative(build_log.out);
    if (std::string moved = (out / way).lexically_normal().native(); disk.is_file(moved)) {
      manifest = std::move(moved);
    }
  };
  std::ranges::for_each(build_log.request.manifests, follow);
  for (auto& record : build_log.records) {
    follow(record.second.manifest);
  }
}

}  // namespace

aot::Lack::Why BuildLog::Record::why_lacking() const {
  return !failure.empty() ? Why::failed : content == Digest{} ? Why::stopped : Why::removed;
}

BuildLog::Record BuildLog::Record::removed() const {
  const Artifact bare{artifact.name,   artifact.spec,  artifact.params,
                      artifact.vendor, artifact.archs, artifact.path};
  return {bare, hash(artifact.path), manifest, mode};
}

std::string format_build_log(const BuildLog& build_log, const std::string& out) {
  Extension extension{out};
  std::map<aot::Choices, std::size_t> places;
  for (const auto& [path, record] : build_log.records) {
    if (const aot::Choices& choices = record.artifact.choices) {
      const auto [place, is_new] = places.try_emplace(choices, places.size());
      if (is_new) {
        extension.choices.push_back(aot::dump_json(*choices));
      }
      extension.artifacts[path] = {record.artifact.chosen, place->second};
    }
  }
  return record::encode(build_log) + record::encode(extension);
}

aot::Index index_of(const BuildLog& build_log) {
  aot::Index index;
  for (const auto& [path, record] : build_log.records) {
    const Artifact& artifact = record.artifact;
    if (record.has_file()) {
      index.artifacts.push_back(artifact);
    } else if (!artifact.archs.empty()) {
      index.lacking.push_back(
          {artifact.name, artifact.spec, artifact.archs, path, record.why_lacking()});
    }
  }
  for (const auto& runtime : build_log.runtimes) {
    index.runtimes.push_back(runtime.second.runtime);
  }
  return index;
}

std::string build_log_path(const std::string& out) {
  return path::join(path::join(out, kOutputMarker), "ledger");
}

BuildLog load_build_log(const std::string& out) {
  const auto stamp = stamp_of_entry(build_log_path(out));
  BuildLog build_log = decode_build_log(try_read_file(build_log_path(out)), build_log_path(out));
  const std::string index_path = out + "/aot/index.json";
  const auto text = try_read_file(index_path, aot::kLargestIndex + 1);
  build_log.read_at = stamp;
  follow_move(build_log, out);
  if (!text || hash(*text) == build_log.index) {
    return build_log;
  }

  aot::Index index;
  try {
    index = aot::parse_index(*text, index_path);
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
    if (!build_log.records.contains(artifact.path)) {
      const auto digest = digest_if_intact(artifact.path, artifact.contents.sha256);
      build_log.records[artifact.path] =
          digest ? BuildLog::Record{artifact, *digest} : BuildLog::Record{artifact}.removed();
    }
  }
  for (const auto& lack : index.lacking) {
    build_log.records.try_emplace(lack.path, record_of(lack));
  }
  for (auto& runtime : index.runtimes) {
    if (const auto digest = digest_if_intact(runtime.path, runtime.sha256)) {
      build_log.runtimes.try_emplace(runtime.path, runtime, *digest);
    }
  }
  return build_log;
}

}  // namespace kjit::build
