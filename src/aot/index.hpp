#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "aot/artifact.hpp"

namespace kjit::aot {

constexpr int kIndexVersion = 1;
constexpr std::size_t kLargestIndex = std::size_t{1} << 30;

/// What an AOT directory holds. It names no time and no absolute path.
struct Index {
  std::vector<Artifact> artifacts;
  std::vector<Runtime> runtimes;
  std::vector<Lack> lacking;
};

/// The path, checksum and size of every artifact, and then of every runtime file.
std::vector<Runtime> files_of(const Index& index);

/// Why an artifact is lacking, as a phrase such as "its build failed".
std::string describe(Lack::Why why);

/// The text of index.json.
std::string format_index(const Index& index);
/// Parses index.json. Throws Fault::usage for a newer format and Fault::failed for damage, naming
/// `path`.
Index parse_index(std::string_view text, std::string_view path);
/// The text of checksums.txt, in the format of sha256sum. It covers index.json too.
std::string format_checksums(const Index& index, std::string_view index_text);

/// The members that the index and the status report share: name to archs, then `state`, then, if
/// there is a file, path to kernels.
nlohmann::ordered_json artifact_row(const Artifact& artifact, std::string_view state);
/// A JSON object with `head`'s members and then "artifacts", one row to a line.
std::string format_rows(const nlohmann::ordered_json& head, const Strings& rows);
/// JSON text on one line, with bytes that are not UTF-8 replaced.
std::string dump_json(const nlohmann::ordered_json& value);

}  // namespace kjit::aot
