#include "spec/recorded.hpp"

#include <fmt/format.h>

#include "spec/matrix.hpp"
#include "spec/pick.hpp"
#include "spec/schema.hpp"
#include "util/path.hpp"

namespace kjit::spec {
namespace {

RecordedVariant read_recorded_variant(const Node& entry, const std::string& directory) {
  RecordedVariant variant{{}, *entry.place};
  aot::Recorded& recorded = variant.recorded;
  for (const auto& member : entry.children) {
    const bool is_text = is_one_of(member.key, {"name", "manifest"});
    if (!is_text && !is_one_of(member.key, {"params", "definition"})) {
      member.refuse(fmt::format("unknown key '{}'", member.key),
                    suggest(member.key, {"name", "params", "manifest", "definition"}));
    }
    if (is_text ? !member.value.is_string() : !member.value.is_object()) {
      member.refuse(is_text ? "expected a string" : "expected an object");
    }
    if (member.key == "manifest") {
      recorded.manifest = path::tidy(path::join(directory, member.text()));
    } else if (member.key == "name") {
      recorded.name = member.text();
    } else {
      (member.key == "params" ? recorded.params : recorded.definition) = member.to_value().dump();
    }
  }
  if (recorded.name.empty() || (recorded.manifest.empty() && !recorded.definition.empty())) {
    entry.refuse(recorded.name.empty() ? "'name' is missing" : "'manifest' is missing");
  }
  return variant;
}

/// A record does not say which GPU asked, so any of the spec's will do.
std::optional<Pick> pick_recorded(const std::vector<Spec>& specs, const RecordedVariant& variant,
                                  Expander& expander) {
  const aot::Query query{variant.recorded.name, variant.recorded.params};
  try {
    auto pick = pick_variant(specs, query, {"sm_90"}, expander);
    return pick ? pick : pick_variant(specs, query, {"gfx942"}, expander);
  } catch (const Error& error) {
    throw variant.place.error(error.what());
  }
}

void add_pick(const Pick& pick, std::vector<Spec>& specs, Disk& disk) {
  const auto spec = std::ranges::find_if(specs, [&](const Spec& other) {
    return other.name == pick.spec.name && other.text == pick.spec.text &&
           other.vendors == pick.spec.vendors &&
           disk.real(other.manifest) == disk.real(pick.spec.manifest);
  });
  if (spec == specs.end()) {
    specs.push_back(pick.spec);
    return;
  }
  std::vector<aot::Point> points = spec->points ? *spec->points : points_of(*spec->fields);
  const aot::Point& point = pick.spec.points->front();
  if (std::ranges::none_of(points, [&](const aot::Point& other) {
        return other.values == point.values && other.asked == point.asked;
      })) {
    points.push_back(point);
    spec->points = std::make_shared<const std::vector<aot::Point>>(std::move(points));
  }
}

}  // namespace

std::optional<std::vector<RecordedVariant>> parse_record(std::string_view text,
                                                         const std::string& path) {
  if (!contains(text, "\"recorded\"")) {
    return std::nullopt;
  }
  Node root = parse_nodes(text, path);
  const Node* list = root.find("recorded");
  if (list == nullptr) {
    return std::nullopt;
  }
  for (const auto& member : root.children) {
    if (&member != list && (member.key != "version" || member.value != kManifestVersion)) {
      member.refuse(
          fmt::format("a record has only \"recorded\" and \"version\": {}", kManifestVersion));
    }
  }
  if (!list->value.is_array()) {
    list->refuse("expected a list");
  }
  std::vector<RecordedVariant> variants;
  for (const auto& entry : list->children) {
    if (!entry.value.is_object()) {
      entry.refuse("expected an object");
    }
    variants.push_back(read_recorded_variant(entry, path::parent(path::absolute(path))));
  }
  return variants;
}

std::vector<Spec> specs_of(const aot::Recorded& recorded, Disk& disk) {
  if (!recorded.definition.empty()) {
    return parse_manifest(recorded.definition, recorded.manifest);
  }
  return disk.is_file(recorded.manifest)
             ? parse_manifest(read_manifest(recorded.manifest, disk), recorded.manifest)
             : std::vector<Spec>{};
}

void add_recorded(const std::vector<RecordedVariant>& variants, std::vector<Spec>& specs,
                  Disk& disk) {
  if (variants.empty()) {
    return;
  }
  const Environment none;
  Expander expander([](Vendor /*vendor*/, compiler::Engine /*engine*/) { return ""; }, none, disk);
  const std::vector<Spec> given = specs;
  std::map<std::string, std::vector<Spec>> referred;
  for (const auto& [recorded, place] : variants) {
    if (const auto [own, is_new] = referred.try_emplace(recorded.manifest + recorded.definition);
        is_new) {
      own->second = specs_of(recorded, disk);
    }
  }
  for (const auto& variant : variants) {
    const aot::Recorded& recorded = variant.recorded;
    // A manifest on the command line wins, since the record may come from another machine.
    auto pick =
        recorded.definition.empty() ? pick_recorded(given, variant, expander) : std::nullopt;
    if (!pick) {
      pick = pick_recorded(referred[recorded.manifest + recorded.definition], variant, expander);
    }
    for (auto other = referred.begin(); !pick && other != referred.end(); ++other) {
      pick = pick_recorded(other->second, variant, expander);
    }
    if (!pick) {
      throw variant.place.error(
          recorded.manifest.empty()
              ? fmt::format("'{}' was asked for without a spec", recorded.name)
              : fmt::format("'{}' is not in {}", recorded.name, recorded.manifest),
          "name the manifest that has it beside the record");
    }
    add_pick(*pick, specs, disk);
  }
}

}  // namespace kjit::spec
