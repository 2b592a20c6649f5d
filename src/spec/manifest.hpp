#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "aot/artifact.hpp"
#include "aot/choices.hpp"
#include "compiler/kinds.hpp"
#include "target/arch.hpp"
#include "util/disk.hpp"

namespace kjit::spec {

struct Node;

/// The specs of a command must have fewer variants than this before `exclude`, and fewer units
/// after it.
constexpr std::uint64_t kVariantLimit = 100'000;

/// No file has this name; paths in a spec that is given as text start beside it.
constexpr std::string_view kRequestManifest = "<request>";

/// One checked spec, with its file's defaults merged in.
struct Spec {
  /// As written, with its placeholders.
  std::string name;
  /// The absolute path of the manifest.
  std::string manifest;
  compiler::Output output = compiler::Output::library;
  /// The engine whose version expressions see. A condition can still turn `rtc` on or off.
  compiler::Engine engine = compiler::Engine::driver;
  std::vector<Vendor> vendors;
  std::uint64_t variant_count = 0;
  std::shared_ptr<const Node> fields;
  /// The spec's fields without the defaults, and the digest of the manifest's text.
  std::shared_ptr<const Node> own;
  Digest text;
  aot::Choices choices;
  /// Where this is set, it stands in place of `matrix` and `variants`.
  std::shared_ptr<const std::vector<aot::Point>> points;
};

/// Parses and checks a manifest, which errors call `path`. Throws Fault::usage.
std::vector<Spec> parse_manifest(std::string_view text, const std::string& path);
/// The text of a manifest. Throws Fault::usage.
std::string read_manifest(const std::string& path, Disk& disk);
/// Loads the specs of several manifests. A file that is given twice counts once. A record of
/// variants gives their specs, each with only those variants unless its manifest is given too.
std::vector<Spec> load_manifests(const Strings& paths, Disk& disk);

}  // namespace kjit::spec

namespace kjit {
using spec::Spec;
}  // namespace kjit
