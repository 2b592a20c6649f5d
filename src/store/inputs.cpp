#include "store/inputs.hpp"

#include <array>

namespace kjit {
namespace {

bool holds_in(const Tree& tree, const Fact& fact) {
  const std::string name = fact.path.substr(std::min(kGeneratedRoot.size() + 1, fact.path.size()));
  const auto kind = tree.kind(name);
  return fact.is == Fact::Is::content
             ? kind == Fact::Is::file && hash(tree.files.at(name)) == fact.digest
             : kind == fact.is;
}

}  // namespace

Inputs share_out(const Facts& facts, FactLists& lists) {
  constexpr std::size_t kShortestShared = 24;
  Inputs inputs;
  std::array<Facts, 3> groups;
  for (const auto& fact : facts) {
    const auto root = root_of(fact.path);
    const bool is_near = root == kGeneratedRoot || root.starts_with("src");
    ((is_near && fact.is == Fact::Is::content) || fact.is >= Fact::Is::dated
         ? inputs.own
         : groups[is_toolchain_root(root) ? 2
                  : is_near               ? 0
                                          : 1])
        .push_back(fact);
  }
  for (auto& group : groups) {
    if (group.size() < kShortestShared) {
      append(inputs.own, group);
    } else {
      inputs.shared.push_back(hash_value(group));
      lists[inputs.shared.back()] = std::move(group);
    }
  }
  return inputs;
}

bool Inputs::is_passing() const {
  return std::ranges::count(own, Fact::Is::passing, &Fact::is) > 0;
}

Fact::Is Tree::kind(const std::string& name) const {
  if (files.contains(name)) {
    return Fact::Is::file;
  }
  const auto below = files.lower_bound(name + "/");
  return name.empty() || (below != files.end() && below->first.starts_with(name + "/"))
             ? Fact::Is::directory
             : Fact::Is::absent;
}

std::string Checker::first_difference(const Facts& facts, const Site& site) {
  for (const auto& fact : facts) {
    if (const auto both = fact.is == Fact::Is::alike ? split(fact.path, {"\0", 1})
                                                     : std::vector<std::string_view>{};
        both.size() == 2) {
      const std::string one = site.roots.resolve(both[0]);
      if (disk_.likeness(one, site.roots.resolve(both[1])) != fact.digest) {
        return one + " or its copy changed";
      }
      continue;
    }
    const bool is_made = site.tree != nullptr && root_of(fact.path) == kGeneratedRoot;
    if ((is_made && holds_in(*site.tree, fact)) ||
        (fact.is == Fact::Is::passing && trusts_passing)) {
      continue;
    }
    const std::string path = site.roots.resolve(fact.path);
    if (path.empty()) {
      return "the include directories changed";
    }
    if (!is_made && disk_.holds(fact, path)) {
      continue;
    }
    if (fact.is == Fact::Is::passing) {
      return "not all that it reads can be known";
    }
    return path + (fact.is == Fact::Is::absent                       ? " appeared"
                   : is_made || disk_.kind(path) != Fact::Is::absent ? " changed"
                                                                     : " is gone");
  }
  return {};
}

std::string Checker::difference(const Inputs& inputs, const Site& site) {
  std::string found = first_difference(inputs.own, site);
  for (auto name = inputs.shared.begin(); found.empty() && name != inputs.shared.end(); ++name) {
    const auto [entry, is_new] = lists_.try_emplace(*name);
    List& list = entry->second;
    if (is_new) {
      list.facts = load_(*name);
      for (const auto& fact : list.facts.value_or(Facts{})) {
        add_once(list.roots, std::string(root_of(fact.path)));
      }
    }
    if (!list.facts) {
      return "the record of its headers is lost";
    }
    // Each variant has a tree of its own, and looking into one is cheap.
    std::string place;
    for (const auto& root : list.roots) {
      place.append(site.tree != nullptr && root == kGeneratedRoot ? "" : site.roots.resolve(root))
          .push_back('\0');
    }
    if (site.tree != nullptr && has(list.roots, kGeneratedRoot)) {
      for (const auto& file : site.tree->files) {
        place.append(file.first).push_back('\0');
      }
    }
    const auto [known, is_unchecked] = list.differences.try_emplace(place);
    if (is_unchecked) {
      known->second = first_difference(*list.facts, site);
    }
    found = known->second;
  }
  return found;
}

const Facts* Checker::list(const Digest& name) const {
  const auto found = lists_.find(name);
  return found == lists_.end() || !found->second.facts ? nullptr : &*found->second.facts;
}

void Checker::refresh() {
  std::erase_if(lists_, [](const auto& list) { return !list.second.facts; });
  for (auto& list : lists_) {
    list.second.differences.clear();
  }
}

}  // namespace kjit
