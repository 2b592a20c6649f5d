#include "build/audit.hpp"

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/signals.hpp"
#include "binary/compare.hpp"
#include "binary/host_code.hpp"
#include "store/upkeep.hpp"

namespace kjit {
namespace {

/// The project once more, in the cache only.
class OtherBuild {
 public:
  /// With `for_host_code`, only the objects of libraries with merged sources, unoptimised.
  OtherBuild(const Project& original, bool plain, bool for_host_code, BuildOptions options,
             Progress& progress)
      : project_(request_for(original, plain), original.out, {}, original.store.places(),
                 original.environment) {
    options.keep_going = true;
    options.aot.clear();
    options.remote_read_only = true;
    project_.planner.shows_host_code = for_host_code;
    std::set<std::string> selected;
    for (const auto& variant : original.variants) {
      selected.insert(original.describe(variant).path);
    }
    project_.leave_out([&](const Variant& variant) {
      return !selected.contains(project_.describe(variant).path);
    });
    Builder builder(project_, options, progress);
    builder.leaves_to_others = [&](const Variant& variant, const Action& action) {
      return for_host_code && (!variant.unity || action.kind == Action::Kind::link);
    };
    builder.run();
    add_counts(original.store.places().writable, 0, 0, builder.added);
    standings = std::move(builder.standings);
  }

  std::vector<Standing> standings;

 private:
  static Request request_for(const Project& original, bool plain) {
    Request request = original.request;
    request.mode.plain = plain;
    return request;
  }

  Project project_;
};

std::string payload_of(const Stored* stored, const Standing& standing) {
  auto payload = stored == nullptr || standing.failure ? std::nullopt : read_payload(*stored);
  if (!payload) {
    throw Error(Fault::failed,
                "the build to compare with failed: " +
                    (standing.failure ? standing.failure->reason : "its entry left the cache"));
  }
  return std::move(*payload);
}

Strings objects_of(const Standing& standing) {
  Strings objects;
  for (const auto& [stored, roots] : standing.resolution.used) {
    if (stored->entry.key.fields.at("kind") == "object" && stored->entry.groups.empty()) {
      objects.push_back(payload_of(stored.get(), standing));
    }
  }
  if (objects.empty()) {
    payload_of(nullptr, standing);
  }
  return objects;
}

bool is_merged(const Standing& standing) {
  return std::ranges::any_of(standing.resolution.groups,
                             [](const Strings& group) { return group.size() > 1; });
}

/// Returns whether there are any.
bool show_differences(const std::string& path, const Strings& differences) {
  constexpr std::size_t kMostShown = 10;
  for (std::size_t shown = 0; shown < std::min(differences.size(), kMostShown); ++shown) {
    log::error("audit: {}: {:.1000}", path, differences[shown]);
  }
  if (differences.size() > kMostShown) {
    log::error("audit: {}: and {} more", path, differences.size() - kMostShown);
  }
  return !differences.empty();
}

}  // namespace

std::size_t audit(const Project& project, const std::vector<Standing>& standings,
                  const BuildOptions& options, Progress& progress) {
  log::info("audit: building with --plain");
  const OtherBuild plain(project, true, false, options, progress);
  // An optimiser makes other code of the same program once it sees more of it.
  std::optional<OtherBuild> merged;
  std::optional<OtherBuild> apart;
  if (std::ranges::any_of(standings, is_merged)) {
    log::info("audit: building the host code of merged sources both ways, without optimisation");
    merged.emplace(project, false, true, options, progress);
    apart.emplace(project, true, true, options, progress);
  }

  progress.doing("comparing the two builds");
  Comparison total;
  std::size_t bad = 0;
  std::size_t partly = 0;
  for (std::size_t i = 0; i < standings.size(); ++i) {
    const Standing& other = plain.standings.at(i);
    const std::string path = artifact_path(*standings[i].variant, project.request.mode);
    Comparison comparison;
    try {
      const std::string built = read_file(project.out + "/aot/" + path);
      const std::string expected = payload_of(other.resolution.product.get(), other);
      comparison = compare_builds(built, expected);
      const bool is_library = standings[i].variant->spec->output == Output::library;
      if (built == expected || !is_library) {
        comparison.host_symbols = is_library ? comparison.symbols : 0;
      } else if (merged && apart && is_merged(standings[i])) {
        compare_host_code(objects_of(merged->standings.at(i)), objects_of(apart->standings.at(i)),
                          comparison);
      } else if (is_prebuilt(standings[i].resolution.product->entry)) {
        comparison.uncompared.emplace_back("the host code, since the library was not built here");
      } else if (const Strings own = objects_of(standings[i]); own != objects_of(other)) {
        compare_host_code(own, objects_of(other), comparison);
      }
    } catch (const Error& error) {
      stop_if_interrupted();
      comparison.differences.emplace_back(error.what());
    }
    total = {total.kernels + comparison.kernels, total.symbols + comparison.symbols,
             total.host_symbols + comparison.host_symbols,
             total.weak_differences + comparison.weak_differences};
    bad += show_differences(path, comparison.differences) ? 1 : 0;
    partly += comparison.uncompared.empty() ? 0 : 1;
    for (const auto& part : comparison.uncompared) {
      log::warning("audit: {}: not compared: {}", path, part);
    }
  }
  log::info("audit: compared {}, {} and the host code of {} in {}; {}",
            plural(total.kernels, "kernel"), plural(total.symbols, "exported symbol"),
            plural(total.host_symbols, "symbol"), plural(standings.size(), "artifact"),
            bad > 0      ? fmt::format("{} differing", bad)
            : partly > 0 ? fmt::format("these agree, but parts of {} could not be compared", partly)
                         : "no difference");
  if (total.weak_differences > 0) {
    log::info(
        "audit: {} of inline functions and templates are in one build only, as inlining decides",
        plural(total.weak_differences, "weak symbol"));
  }
  return bad;
}

}  // namespace kjit
