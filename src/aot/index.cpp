#include "aot/index.hpp"

#include <fmt/format.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "aot/choices.hpp"
#include "util/error.hpp"
#include "util/path.hpp"

namespace kjit::aot {
namespace {

using Json = nlohmann::ordered_json;

std::uint64_t count_in(const Json& row, const char* key) {
  if (!row.at(key).is_number_unsigned()) {
    throw Error(Fault::failed, fmt::format("'{}' is not a count", key));
  }
  return row[key];
}

std::string path_in(const Json& row) {
  std::string path = row.at("path");
  if (!path::stays_inside(path)) {
    throw Error(Fault::failed, fmt::format("'{}' leaves the directory", path));
  }
  return path;
}

constexpr std::array<std::string_view, 3> kLackWords{"failed", "stopped", "removed"};

Archs archs_in(const Json& row) {
  Archs archs;
  for (const auto& arch : row.at("archs")) {
    append(archs, target::parse_arch(arch.get<std::string>()));
  }
  return archs;
}

Lack parse_lack(const Json& row) {
  Lack lack{row.at("name"), row.at("spec"), archs_in(row), path_in(row)};
  const auto* word = std::ranges::find(kLackWords, row.at("why").get<std::string>());
  if (lack.archs.empty() || word == kLackWords.end()) {
    throw Error(Fault::failed, fmt::format("it does not say how {} is lacking", lack.path));
  }
  lack.why = static_cast<Lack::Why>(word - kLackWords.begin());
  return lack;
}

std::map<std::string, Choices> choices_in(const Json& root) {
  std::map<std::string, Choices> all;
  const Json table = root.value("choices", Json::object());
  for (const auto& [name, choices] : table.items()) {
    if (!are_choices(choices)) {
      throw Error(Fault::failed, fmt::format("the choices '{}' are no matrix and variants", name));
    }
    all[name] = std::make_shared<const Json>(choices);
  }
  return all;
}

Artifact parse_artifact(const Json& row, const std::map<std::string, Choices>& choices) {
  Artifact artifact;
  artifact.name = row.at("name");
  artifact.spec = row.at("spec");
  artifact.params = row.at("params").dump();
  artifact.vendor = row.at("vendor") == "rocm" ? Vendor::rocm : Vendor::cuda;
  artifact.archs = archs_in(row);
  artifact.path = path_in(row);
  artifact.contents = {
      row.at("sha256"), count_in(row, "bytes"), {}, row.at("glibc"), row.at("needs")};
  for (const auto& kernel : row.at("kernels")) {
    artifact.contents.kernels.push_back(
        {kernel.at("name"), kernel.at("symbol"), kernel.at("arch"), count_in(kernel, "registers"),
         count_in(kernel, "spill_bytes"), count_in(kernel, "shared_bytes"),
         kernel.contains("launch") ? kernel["launch"].dump() : ""});
  }
  artifact.inputs = Digest::from_hex(row.at("inputs").get<std::string>()).value_or(Digest{});
  artifact.toolkit_version = row.at("toolkit_version");
  artifact.host_cpu = row.at("host_cpu");
  artifact.sources = row.value("sources", "");
  artifact.downloads = row.value("downloads", Strings{});
  if (const auto own = choices.find(row.value("choices", "")); own != choices.end()) {
    artifact.chosen = row.at("chosen");
    artifact.choices = own->second;
  }
  return artifact;
}

Json parse_shallow(std::string_view text) {
  constexpr int kDeepest = 128;
  if (text.size() > kLargestIndex) {
    throw Error(Fault::failed, "it is larger than 1 GiB");
  }
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    i += quoted && c == '\\' ? 1 : 0;
    quoted = quoted != (c == '"');
    if (!quoted && (c == ']' || c == '}')) {
      --depth;
    }
    if (!quoted && (c == '[' || c == '{') && ++depth > kDeepest) {
      throw Error(Fault::failed, "it is nested deeper than 128");
    }
  }
  return Json::parse(text);
}

}  // namespace

std::vector<Runtime> files_of(const Index& index) {
  auto files = transformed(index.artifacts, [](const Artifact& artifact) {
    return Runtime{artifact.path, artifact.contents.sha256, artifact.contents.bytes};
  });
  append(files, index.runtimes);
  return files;
}

std::string describe(Lack::Why why) {
  constexpr std::array kSentences{
      "its build failed", "the last build stopped before it",
      "a build that did not select it found it outdated or damaged, and removed it"};
  return kSentences[static_cast<std::size_t>(why)];
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json artifact_row(const Artifact& artifact, std::string_view state) {
  Json row = Json::object();
  row.get_ref<Json::object_t&>().reserve(16);
  row["name"] = artifact.name;
  row["spec"] = artifact.spec;
  row["params"] = Json::parse(artifact.params);
  row["vendor"] = target::to_string(artifact.vendor);
  row["archs"] = target::names_of(artifact.archs);
  row["state"] = state;
  if (artifact.contents.sha256.empty()) {
    return row;
  }
  row["path"] = artifact.path;
  row["sha256"] = artifact.contents.sha256;
  row["bytes"] = artifact.contents.bytes;
  Json& kernels = row["kernels"] = Json::array();
  for (const auto& kernel : artifact.contents.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"symbol", kernel.symbol},
                       {"arch", kernel.arch},
                       {"registers", kernel.registers},
                       {"spill_bytes", kernel.spill_bytes},
                       {"shared_bytes", kernel.shared_bytes}});
    if (!kernel.launch.empty()) {
      kernels.back()["launch"] = Json::parse(kernel.launch);
    }
  }
  return row;
}

std::string format_rows(const Json& head, const Strings& rows) {
  std::string text = "{\n";
  for (const auto& [key, value] : head.items()) {
    text += fmt::format("  \"{}\": {},\n", key, dump_json(value));
  }
  return text + "  \"artifacts\": [" +
         (rows.empty() ? "" : "\n    " + join(rows, ",\n    ") + "\n  ") + "]\n}\n";
}

std::string format_index(const Index& index) {
  Json head{{"version", kIndexVersion}, {"runtimes", Json::array()}};
  for (const auto& runtime : index.runtimes) {
    head["runtimes"].push_back(
        {{"path", runtime.path}, {"sha256", runtime.sha256}, {"bytes", runtime.bytes}});
  }
  for (const auto& lack : index.lacking) {
    head["lacking"].push_back({{"name", lack.name},
                               {"spec", lack.spec},
                               {"archs", target::names_of(lack.archs)},
                               {"path", lack.path},
                               {"why", kLackWords[static_cast<std::size_t>(lack.why)]}});
  }
  // Choices are named by their content, so that a row is the same in every subset of a directory.
  std::map<Choices, std::string> names;
  Strings rows;
  for (const auto& artifact : index.artifacts) {
    Json row = artifact_row(artifact, "ready");
    row["inputs"] = artifact.inputs.hex();
    row["toolkit_version"] = artifact.toolkit_version;
    row["host_cpu"] = artifact.host_cpu;
    row["glibc"] = artifact.contents.glibc;
    row["needs"] = artifact.contents.needs;
    if (!artifact.sources.empty()) {
      row["sources"] = artifact.sources;
    }
    if (!artifact.downloads.empty()) {
      row["downloads"] = artifact.downloads;
    }
    if (artifact.choices) {
      const auto [name, is_new] = names.try_emplace(artifact.choices);
      if (is_new) {
        name->second = hash(dump_json(*artifact.choices)).hex().substr(0, 20);
        head["choices"][name->second] = *artifact.choices;
      }
      row["chosen"] = artifact.chosen;
      row["choices"] = name->second;
    }
    rows.push_back(dump_json(row));
  }
  return format_rows(head, rows);
}

Index parse_index(std::string_view text, std::string_view path) {
  std::uint64_t version = 0;
  try {
    const Json root = parse_shallow(text);
    version = count_in(root, "version");
    if (version <= kIndexVersion) {
      Index index;
      const auto choices = choices_in(root);
      for (const auto& row : root.at("artifacts")) {
        index.artifacts.push_back(parse_artifact(row, choices));
      }
      for (const auto& row : root.value("lacking", Json::array())) {
        index.lacking.push_back(parse_lack(row));
      }
      for (const auto& row : root.at("runtimes")) {
        index.runtimes.push_back({path_in(row), row.at("sha256"), count_in(row, "bytes")});
      }
      return index;
    }
  } catch (const std::exception& error) {
    throw Error(Fault::failed, fmt::format("{} is damaged: {}", path, error.what()));
  }
  throw Error(Fault::usage,
              fmt::format("{} has version {}, which is newer than this kjit reads ({})", path,
                          version, kIndexVersion),
              "upgrade kjit, or use another directory");
}

std::string format_checksums(const Index& index, std::string_view index_text) {
  std::map<std::string, std::string> sums{{"index.json", sha256(index_text)}};
  for (const auto& file : files_of(index)) {
    sums[file.path] = file.sha256;
  }
  std::string text;
  for (const auto& [path, sum] : sums) {
    text += fmt::format("{}{}  {}\n", contains(path, "\\") ? "\\" : "", sum,
                        replace_all(path, "\\", "\\\\"));
  }
  return text;
}

}  // namespace kjit::aot
