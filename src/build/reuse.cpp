#include "build/reuse.hpp"

#include "aot/index.hpp"
#include "plan/provenance.hpp"
#include "util/log.hpp"
#include "util/path.hpp"

namespace kjit::build {
namespace {

/// The spec's own shared libraries that the directory holds for an artifact.
std::optional<cache::Dependencies> libraries_of(const Artifact& artifact, const aot::Index& index,
                                                const std::string& root, Disk& disk) {
  cache::Dependencies deps;
  for (const auto& name : artifact.contents.needs) {
    const auto held = std::ranges::find(index.runtimes, "lib/" + name, &aot::Runtime::path);
    if (held == index.runtimes.end() || name.starts_with("libcudart.so")) {
      continue;
    }
    const std::string file = path::join(root, held->path);
    const auto digest = disk.digest(file);
    if (!digest || sha256(disk.read(file)) != held->sha256) {
      return std::nullopt;
    }
    deps.push_back({Dependency::Is::shipped, file, *digest});
  }
  return deps;
}

void reuse_from(const std::string& root, plan::Planner& planner,
                std::vector<VariantState>& states) {
  const std::string file = root + "/index.json";
  if (!planner.disk.is_file(file)) {
    log::warning("--aot: {} has no index.json", root);
    return;
  }
  aot::Index index;
  try {
    index = aot::parse_index(planner.disk.read(file, aot::kLargestIndex + 1), file);
  } catch (const Error& error) {
    log::warning("--aot: {}", error.what());
  }
  plan::Provenance provenance(planner.environment, planner.disk);
  std::map<std::string, const Artifact*> by_path;
  for (const auto& artifact : index.artifacts) {
    by_path[artifact.path] = &artifact;
  }
  for (auto& state : states) {
    const Variant& variant = *state.variant;
    const auto held = by_path.find(planner.path_of(variant));
    if (state.resolution.product || held == by_path.end()) {
      continue;
    }
    const Artifact& artifact = *held->second;
    const std::string path = path::join(root, artifact.path);
    const std::string reason = provenance.why_not_built_alike(
        variant, planner.request.mode, planner.toolchain_of(variant), artifact);
    if (!reason.empty()) {
      log::info("{} is not used: {}", path, reason);
      continue;
    }
    const Key key = plan::prebuilt_key(artifact);
    const PathMap none;
    const auto libraries = libraries_of(artifact, index, root, planner.disk);
    if (!libraries) {
      log::warning("a library that {} needs is missing or damaged, so it is not used", path);
      continue;
    }
    auto stored = planner.store.fetch(key.digest(), {none});
    const auto bytes = stored ? std::nullopt : try_read_file(path, artifact.contents.bytes + 1);
    if (!stored && (!bytes || sha256(*bytes) != artifact.contents.sha256)) {
      log::warning("{} is missing or damaged, and is not used", path);
      continue;
    }
    Entry entry{key, {}, {variant.name, variant.spec->name}, "", {}, artifact.contents};
    const auto product = stored ? stored->first
                                : std::make_shared<const cache::Stored>(
                                      planner.store.put(std::move(entry), *libraries, *bytes));
    state.resolution = {product, {{product, none}}};
    state.reason = "prebuilt in " + root;
  }
}

}  // namespace

void reuse_prebuilt(plan::Planner& planner, std::vector<VariantState>& states,
                    const Strings& directories) {
  for (const auto& directory : directories) {
    const std::string given = path::absolute(directory);
    const bool is_output =
        !planner.disk.is_file(given + "/index.json") && planner.disk.is_directory(given + "/aot");
    reuse_from(is_output ? given + "/aot" : given, planner, states);
  }
}

}  // namespace kjit::build
