#include "build/audit.hpp"

#include "binary/compare.hpp"
#include "binary/host_code.hpp"
#include "cache/local/upkeep.hpp"
#include "plan/provenance.hpp"
#include "plan/selection.hpp"
#include "util/log.hpp"
#include "util/quantity.hpp"
#include "util/signals.hpp"

namespace kjit::build {
namespace {

/// Builds the same variants once more, into the cache only.
class OtherBuild {
 public:
  /// With `for_host_code`, only the objects of libraries with merged sources, unoptimised.
  OtherBuild(const plan::Planner& original, const std::vector<VariantState>& built, bool plain,
             bool for_host_code, BuildOptions options, Progress& progress)
      : planner_(request_for(original, plain), original.out, original.store.places(),
                 original.environment),
        selection_(planner_) {
    options.keep_going = true;
    options.aot.clear();
    options.remote_read_only = true;
    planner_.shows_host_code = for_host_code;
    std::set<std::string> selected;
    for (const auto& state : built) {
      selected.insert(original.path_of(*state.variant));
    }
    selection_.leave_out([&](const std::string& path) { return !selected.contains(path); });
    Builder builder(planner_, selection_.variants, options, progress);
    builder.leaves_to_others = [&](const Variant& variant, const Step& step) {
      return for_host_code && (!variant.unity || step.kind == Step::Kind::link);
    };
    builder.run();
    cache::add_counts(original.store.places().writable, 0, 0, builder.added);
    states = std::move(builder.states);
  }

  std::vector<VariantState> states;

 private:
  static Request request_for(const plan::Planner& original, bool plain) {
    Request request = original.request;
    request.mode.plain = plain;
    return request;
  }

  plan::Planner planner_;
  plan::Selection selection_;
};

std::string payload_of(const cache::Stored* stored, const VariantState& state) {
  auto payload = stored == nullptr || state.failure ? std::nullopt : cache::read_payload(*stored);
  if (!payload) {
    throw Error(Fault::failed,
                "the build to compare with failed: " +
                    (state.failure ? state.failure->reason : "its entry left the cache"));
  }
  return std::move(*payload);
}

Strings objects_of(const VariantState& state) {
  Strings objects;
  for (const auto& [stored, paths] : state.resolution.used) {
    if (stored->entry.key.fields.at("kind") == "object" && stored->entry.groups.empty()) {
      objects.push_back(payload_of(stored.get(), state));
    }
  }
  if (objects.empty()) {
    payload_of(nullptr, state);
  }
  return objects;
}

bool is_merged(const VariantState& state) {
  return std::ranges::any_of(state.resolution.groups,
                             [](const Strings& group) { return group.size() > 1; });
}

/// Logs an artifact's differences, and returns whether there are any.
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

std::size_t audit(const plan::Planner& planner, const std::vector<VariantState>& states,
                  const BuildOptions& options, Progress& progress) {
  log::info("audit: building with --plain");
  const OtherBuild plain(planner, states, true, false, options, progress);
  // An optimiser makes other code of the same program once it sees more of it.
  std::optional<OtherBuild> merged;
  std::optional<OtherBuild> apart;
  if (std::ranges::any_of(states, is_merged)) {
    log::info("audit: building the host code of merged sources both ways, without optimisation");
    merged.emplace(planner, states, false, true, options, progress);
    apart.emplace(planner, states, true, true, options, progress);
  }

  progress.doing("comparing the two builds");
  binary::Comparison total;
  std::size_t bad = 0;
  std::size_t partly = 0;
  for (std::size_t i = 0; i < states.size(); ++i) {
    const VariantState& other = plain.states.at(i);
    const std::string path = planner.path_of(*states[i].variant);
    binary::Comparison comparison;
    try {
      const std::string built = read_file(planner.out + "/aot/" + path);
      const std::string expected = payload_of(other.resolution.product.get(), other);
      comparison = binary::compare_builds(built, expected);
      const bool is_library = plan::makes_library(*states[i].variant);
      if (built == expected || !is_library) {
        comparison.host_symbols = is_library ? comparison.symbols : 0;
      } else if (merged && apart && is_merged(states[i])) {
        binary::compare_host_code(objects_of(merged->states.at(i)), objects_of(apart->states.at(i)),
                                  comparison);
      } else if (plan::is_prebuilt(states[i].resolution.product->entry)) {
        comparison.uncompared.emplace_back("the host code, since the library was not built here");
      } else if (const Strings own = objects_of(states[i]); own != objects_of(other)) {
        binary::compare_host_code(own, objects_of(other), comparison);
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
            plural(total.host_symbols, "symbol"), plural(states.size(), "artifact"),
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

}  // namespace kjit::build
