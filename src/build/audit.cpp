#include "build/audit.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "binary/compare.hpp"
#include "store/upkeep.hpp"

namespace kjit {

std::size_t audit(const Project& project, const std::vector<Standing>& standings,
                  BuildOptions options, Progress& progress) {
  constexpr std::size_t kMostShown = 10;
  log::info("audit: building with --plain");
  Request request = project.request;
  request.mode.plain = true;
  Project plain(request, project.out, {}, project.store.places(), project.environment);
  options.keep_going = true;
  options.aot.clear();
  options.remote_read_only = true;
  Builder builder(plain, options, progress);
  builder.run();
  add_counts(project.store.places().writable, 0, 0, builder.added);

  progress.doing("comparing the two builds");
  Comparison total;
  std::size_t bad = 0;
  for (std::size_t i = 0; i < standings.size(); ++i) {
    const Standing& other = builder.standings.at(i);
    const std::string path = artifact_path(*standings[i].variant, project.request.mode);
    const auto expected =
        other.resolution.product ? read_payload(*other.resolution.product) : std::nullopt;
    Comparison comparison;
    if (expected) {
      comparison = compare_builds(read_file(project.out + "/aot/" + path), *expected);
    } else {
      comparison.differences = {"the plain build failed: " + (other.failure
                                                                  ? other.failure->reason
                                                                  : "its entry left the cache")};
    }
    total = {total.kernels + comparison.kernels, total.symbols + comparison.symbols,
             total.weak_differences + comparison.weak_differences};
    const std::size_t count = comparison.differences.size();
    for (std::size_t shown = 0; shown < std::min(count, kMostShown); ++shown) {
      log::error("audit: {}: {:.1000}", path, comparison.differences[shown]);
    }
    if (count > kMostShown) {
      log::error("audit: {}: and {} more", path, count - kMostShown);
    }
    bad += count > 0 ? 1 : 0;
  }
  log::info("audit: compared {} and {} in {}; {}", plural(total.kernels, "kernel"),
            plural(total.symbols, "exported symbol"), plural(standings.size(), "artifact"),
            bad == 0 ? "no difference" : fmt::format("{} differing", bad));
  if (total.weak_differences > 0) {
    log::info(
        "audit: {} of inline functions and templates are in one build only, as inlining decides",
        plural(total.weak_differences, "weak symbol"));
  }
  return bad;
}

}  // namespace kjit
