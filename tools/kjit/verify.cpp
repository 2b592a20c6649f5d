#include "ship/verify.hpp"

#include <nlohmann/json.hpp>

#include "aot/host.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "remote/checksum.hpp"
#include "remote/partial.hpp"
#include "shipping.hpp"

namespace kjit {
namespace {

struct VerifyFlags {
  std::string directory;
  std::string sha256;
  Strings provided;
};

struct Verification {
  std::string sha256;
  std::size_t files = 0;
  Findings problems;
  Findings warnings;
};

Verification verify_directory(const std::string& directory, const VerifyFlags& flags,
                              const Archs& gpus, const Environment& environment) {
  const std::string where = path::join(directory, kChecksumsFile);
  const std::string text = read_file(where);
  const Checksums sums = parse_checksums(text, where);
  Verification result{sha256(text), sums.size(), check_files(directory, sums)};
  if (!flags.sha256.empty() && parse_sha256(flags.sha256, "--sha256") != result.sha256) {
    result.problems.push_back(
        {kChecksumsFile, describe_mismatch(lower(flags.sha256), result.sha256)});
  }
  if (sums.empty()) {
    result.problems.push_back({kChecksumsFile, "it lists no file"});
  }
  for (auto& path : unlisted_files(directory, sums)) {
    (path == kIndexFile ? result.problems : result.warnings)
        .push_back({std::move(path), "checksums.txt does not list it"});
  }
  // What is damaged, or is not what was pinned, is not shown to the loader.
  if (!result.problems.empty()) {
    return result;
  }
  const Listing listing = read_listing(directory);
  if (!listing.index) {
    if (!gpus.empty()) {
      select_items(listing, {gpus});
      result.warnings.push_back(
          {kIndexFile, "there is none, so only names were matched to --arch"});
    }
    return result;
  }
  warn_of_lacks(directory, *listing.index);
  append(result.problems, check_host(*listing.index, gpus, result.warnings));
  Strings libraries;
  for (const auto& artifact : listing.index->artifacts) {
    const auto loads_with = [&](const Arch& gpu) {
      return why_not(artifact, this_host({gpu})).empty();
    };
    if (is_library(artifact) &&
        std::ranges::any_of(gpus.empty() ? artifact.archs : gpus, loads_with)) {
      libraries.push_back(artifact.path);
    }
  }
  append(gpus.empty() ? result.warnings : result.problems,
         check_libraries(directory, libraries, flags.provided, environment));
  return result;
}

nlohmann::ordered_json findings_as_json(const Findings& findings) {
  auto rows = nlohmann::ordered_json::array();
  for (const auto& finding : findings) {
    rows.push_back({{"path", finding.path}, {"cause", finding.cause}});
  }
  return rows;
}

int verify_command(const CommonOptions& common, const VerifyFlags& flags,
                   const Environment& environment) {
  const Archs gpus = given_archs(common);
  const std::string directory = shipped_directory(flags.directory, common);
  const Verification result = verify_directory(directory, flags, gpus, environment);
  for (const auto& [path, cause] : result.warnings) {
    log::warning("{}: {}", path, cause);
  }
  for (const auto& [path, cause] : result.problems) {
    log::error("{}: {}", path, cause);
  }
  const bool is_sound = result.problems.empty();
  if (common.json) {
    print_result(dump_json({{"directory", directory},
                            {"ok", is_sound},
                            {"sha256", result.sha256},
                            {"files", result.files},
                            {"problems", findings_as_json(result.problems)},
                            {"warnings", findings_as_json(result.warnings)}}) +
                 "\n");
  } else {
    print_result(fmt::format("{}: {}, {}; SHA-256 {}\n", directory, plural(result.files, "file"),
                             is_sound ? "ok" : plural(result.problems.size(), "problem"),
                             result.sha256));
  }
  return is_sound ? 0 : 1;
}

Subcommand describe_verify() {
  const auto flags = std::make_shared<VerifyFlags>();
  return {"verify",
          "Check an AOT directory against its checksums, and with --arch against this host",
          {"kjit verify kjit-out/aot",
           "kjit verify /opt/kernels --sha256 HASH --arch native --provided 'libtorch*'"},
          {{"DIR", "", "The AOT directory (that of --out)", &flags->directory},
           {"--sha256", "HASH", "The hash that its checksums.txt must have", &flags->sha256},
           {"--provided", "GLOB", "Libraries or symbols that the loading process brings",
            &flags->provided}},
          [flags](const CommonOptions& common, Environment& environment) {
            return verify_command(common, *flags, environment);
          }};
}

const Registration verify_registration(60, describe_verify);

}  // namespace
}  // namespace kjit
