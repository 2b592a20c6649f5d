#include "ship/readiness.hpp"

#include "build/faults.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::ship {
namespace {

/// The output directory that has the AOT directory and a build log, or nothing.
std::string output_directory_of(const std::string& directory) {
  const std::string given = path::absolute(directory);
  for (const auto& aot : {path::tidy(given), real_path(given)}) {
    if (path::name(aot) == "aot" && stamp_of_entry(build::build_log_path(path::parent(aot)))) {
      return path::parent(aot);
    }
  }
  return {};
}

}  // namespace

void require_ready(const std::string& directory, const net::Filter& filter,
                   const cache::CachePlaces& cache, const Environment& environment) {
  constexpr std::size_t kMostShown = 20;
  const net::Listing listing = net::read_listing(directory);
  if (!listing.index) {
    return;
  }
  // A record of the build log counts only if it matches checksums.txt, since another command may
  // have refilled the directory.
  const auto is_wanted = [&](const Artifact& artifact) {
    const auto listed = listing.sums.find(artifact.path);
    return (listed == listing.sums.end() ? "" : listed->second) == artifact.contents.sha256 &&
           net::passes({artifact.name, artifact.spec, artifact.archs, {artifact.path}}, filter);
  };
  std::map<std::string, build::Row> faults;
  for (const auto& lack : listing.index->lacking) {
    if (const build::Row row = build::row_of(lack); is_wanted(row.artifact)) {
      faults[lack.path] = row;
    }
  }
  if (const std::string out = output_directory_of(directory); !out.empty()) {
    for (const auto& row :
         build::faults_of(out, build::load_build_log(out), is_wanted, cache, environment)) {
      faults[row.artifact.path] = row;
    }
  }
  if (faults.empty()) {
    return;
  }
  Strings lines;
  for (const auto& [path, row] : faults) {
    lines.push_back(fmt::format("{}: {}: {:.300}", path, to_string(row.state), row.reason));
  }
  if (lines.size() > kMostShown) {
    lines.resize(kMostShown);
    lines.push_back(fmt::format("and {} more", faults.size() - kMostShown));
  }
  throw Error(Fault::failed, fmt::format("{} is not ready:\n  {}", directory, join(lines, "\n  ")),
              "build them, or give them up with `kjit build --prune`");
}

void warn_of_missing(const std::string& directory, const aot::Index& index) {
  const std::string out = index.lacking.empty() ? output_directory_of(directory) : "";
  const auto lacking =
      out.empty() ? index.lacking : build::index_of(build::load_build_log(out)).lacking;
  Strings paths;
  std::ranges::transform(lacking, std::back_inserter(paths), &aot::Lack::path);
  if (!paths.empty()) {
    log::warning("{} lacks {} whose build failed or stopped, or that a build removed: {:.300}",
                 directory, plural(paths.size(), "artifact"), join(paths, ", "));
  }
}

}  // namespace kjit::ship
