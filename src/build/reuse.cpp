#include "build/reuse.hpp"

#include "base/log.hpp"
#include "base/path.hpp"
#include "plan/provenance.hpp"

namespace kjit {
namespace {

/// The spec's own shared libraries that the directory holds for an artifact.
std::optional<Facts> libraries_of(const Artifact& artifact, const Index& index,
                                  const std::string& root, Disk& disk) {
  Facts facts;
  for (const auto& name : artifact.contents.needs) {
    const auto held = std::ranges::find(index.runtimes, "lib/" + name, &Runtime::path);
    if (held == index.runtimes.end() || name.starts_with("libcudart.so")) {
      continue;
    }
    const std::string file = path::join(root, held->path);
    const auto digest = disk.digest(file);
    if (!digest || sha256(disk.read(file)) != held->sha256) {
      return std::nullopt;
    }
    facts.push_back({Fact::Is::shipped, file, *digest});
  }
  return facts;
}

void reuse_from(const std::string& root, Project& project, std::vector<Standing>& standings) {
  const std::string file = root + "/index.json";
  if (!project.disk.is_file(file)) {
    log::warning("--aot: {} has no index.json", root);
    return;
  }
  Index index;
  try {
    index = parse_index(project.disk.read(file, kLargestIndex + 1), file);
  } catch (const Error& error) {
    log::warning("--aot: {}", error.what());
  }
  std::map<std::string, const Artifact*> by_path;
  for (const auto& artifact : index.artifacts) {
    by_path[artifact.path] = &artifact;
  }
  for (auto& standing : standings) {
    const Variant& variant = *standing.variant;
    const auto held = by_path.find(artifact_path(variant, project.request.mode));
    if (standing.resolution.product || held == by_path.end()) {
      continue;
    }
    const Artifact& artifact = *held->second;
    const std::string path = path::join(root, artifact.path);
    if (const std::string reason = project.provenance.why_not_built_alike(
            variant, project.request.mode,
            project.toolchains.of(variant.vendor, variant.engine).toolchain, artifact);
        !reason.empty()) {
      log::info("{} is not used: {}", path, reason);
      continue;
    }
    const Key key = prebuilt_key(artifact);
    const Roots none;
    const auto libraries = libraries_of(artifact, index, root, project.disk);
    if (!libraries) {
      log::warning("a library that {} needs is missing or damaged, so it is not used", path);
      continue;
    }
    auto stored = project.store.fetch(key.digest(), {none});
    const auto bytes = stored ? std::nullopt : try_read_file(path, artifact.contents.bytes + 1);
    if (!stored && (!bytes || sha256(*bytes) != artifact.contents.sha256)) {
      log::warning("{} is missing or damaged, and is not used", path);
      continue;
    }
    Entry entry{key, {}, {variant.name, variant.spec->name}, "", {}, artifact.contents};
    standing.resolution = {};
    standing.resolution.product = stored ? stored->first
                                         : std::make_shared<const Stored>(project.store.put(
                                               std::move(entry), *libraries, *bytes));
    standing.resolution.used = {{standing.resolution.product, none}};
    standing.reason = "prebuilt in " + root;
  }
}

}  // namespace

void reuse_prebuilt(Project& project, std::vector<Standing>& standings,
                    const Strings& directories) {
  for (const auto& directory : directories) {
    const std::string given = path::absolute(directory);
    const bool is_output =
        !project.disk.is_file(given + "/index.json") && project.disk.is_directory(given + "/aot");
    reuse_from(is_output ? given + "/aot" : given, project, standings);
  }
}

}  // namespace kjit
