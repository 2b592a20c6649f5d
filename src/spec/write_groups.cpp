#include "spec/write_groups.hpp"

#include <sys/stat.h>

#include <map>
#include <set>

#include "spec/node.hpp"
#include "util/file.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::spec {
namespace {

struct Edit {
  std::size_t length = 0;
  std::string text;
};

/// Edits by their offset in the manifest's text, last first, so that none moves another.
using Edits = std::map<std::size_t, Edit, std::greater<>>;

void add_edit(const Spec& spec, const Partition& groups, Edits& edits) {
  const Node* own = spec.own->find("unity");
  const Node* merged = spec.fields->find("unity");
  const bool inherits_groups =
      merged != nullptr && merged->children_of("groups").size() >
                               (own == nullptr ? 0 : own->children_of("groups").size());
  if (merged == nullptr || merged->value.is_string() || merged->value == false || inherits_groups) {
    log::warning(
        "the groups of {} are not written, since its 'unity' depends on a condition or on groups "
        "in 'defaults'",
        spec.name);
    return;
  }
  Value unity = own != nullptr && own->value.is_object() ? own->to_value() : Value::object();
  unity["groups"] = groups;
  if (own == nullptr) {
    edits[spec.own->begin + 1] = {
        0, "\"unity\": " + unity.dump() + (spec.own->children.empty() ? "" : ", ")};
  } else if (own->to_value() != unity) {
    edits[own->begin] = {own->end - own->begin, unity.dump()};
  }
}

}  // namespace

Partition common_groups(const std::vector<Partition>& variants) {
  // For each file, its unit in each of the distinct partitions.
  std::map<std::string, std::map<std::size_t, std::size_t>> units;
  Strings order;
  std::size_t number = 0;
  for (const auto& partition : std::set(variants.begin(), variants.end())) {
    for (std::size_t unit = 0; unit < partition.size(); ++unit) {
      for (const auto& name : partition[unit]) {
        if (units[name].empty()) {
          order.push_back(name);
        }
        units[name].emplace(number, unit);
      }
    }
    ++number;
  }
  Partition groups;
  for (const auto& name : order) {
    const auto fits = [&](const Strings& group) {
      bool met = false;
      for (const auto& member : group) {
        for (const auto& [partition, unit] : units[member]) {
          const auto own = units[name].find(partition);
          if (own != units[name].end() && own->second != unit) {
            return false;
          }
          met = met || own != units[name].end();
        }
      }
      return met;
    };
    const auto group = std::ranges::find_if(groups, fits);
    (group == groups.end() ? groups.emplace_back() : *group).push_back(name);
  }
  std::erase_if(groups, [](const Strings& group) { return group.size() < 2; });
  return groups;
}

void write_groups(const std::vector<std::pair<const Spec*, Partition>>& specs) {
  std::map<std::pair<std::string, Digest>, Edits> manifests;
  for (const auto& [spec, groups] : specs) {
    add_edit(*spec, groups, manifests[{spec->manifest, spec->text}]);
  }
  for (const auto& [version, edits] : manifests) {
    const std::string& manifest = version.first;
    if (edits.empty()) {
      continue;
    }
    const std::string file = real_path(manifest);
    std::string text = read_file(file);
    if (hash(text) != version.second) {
      throw Error(Fault::failed,
                  manifest + " changed during the build, so its groups are not written");
    }
    for (const auto& [begin, edit] : edits) {
      text.replace(begin, edit.length, edit.text);
    }
    struct stat before{};
    stat(file.c_str(), &before);
    replace_file(file, text, path::parent(file));
    chmod(file.c_str(), before.st_mode & 0777);
    log::info("wrote the groups of {} into {}", plural(edits.size(), "spec"), manifest);
  }
}

}  // namespace kjit::spec
