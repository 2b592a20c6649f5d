#include "plan/prefix.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/path.hpp"
#include "toolchain/directives.hpp"

namespace kjit {
namespace {

bool can_use_one(const Action& action) {
  const Unit& unit = action.unit;
  // nvcc has no precompiled headers, and a forced include would come before the prefix.
  const bool is_supported = unit.language == Language::cxx ||
                            (unit.language == Language::gpu && action.vendor == Vendor::rocm);
  return action.kind == Action::Kind::compile && is_supported && !action.plain && !unit.line_info &&
         unit.sources.size() == 1 && action.goals.size() == 1 && !has(unit.flags, "-include");
}

/// The source's leading directives, as a header in the working directory would have to spell them.
Strings directives_of(const Action& action) {
  const std::string& source = action.unit.sources[0];
  const bool is_made = root_of(source) == kGeneratedRoot;
  const std::string text = is_made ? action.tree->files.at(source.substr(kGeneratedRoot.size() + 1))
                                   : try_read_file(action.roots.resolve(source)).value_or("");
  Strings directives;
  for (auto& directive : leading_directives(text)) {
    const auto header = included_by(directive);
    const std::string name(header.empty() ? "" : header.substr(1, header.size() - 2));
    if (action.tree && action.tree->files.contains(name)) {
      break;
    }
    const std::string beside = path::join(path::parent(source), name);
    const bool is_beside =
        header.starts_with('"') && !is_made && stamp_of_entry(action.roots.resolve(beside));
    directives.push_back(is_beside ? fmt::format("#include \"{}\"", beside) : std::move(directive));
  }
  return leading_directives(join(directives, "\n"));
}

/// Equal for actions that one header can serve, if their prefixes agree.
Digest kin_of(const Action& action, const Strings& directives) {
  Strings places{directives[0]};
  for (const auto& root : action.roots.items) {
    const bool is_named = contains(join(directives, " "), '"' + root.name + "/") ||
                          contains(join(action.unit.flags, " "), root.name);
    if (root.name != kGeneratedRoot && (root.name != "src" || is_named)) {
      append(places, {root.name, root.path});
    }
  }
  const Unit& unit = action.unit;
  return hash_value(std::tuple(places, action.vendor, unit.language, unit.product, unit.flags,
                               unit.archs, unit.relocatable));
}

}  // namespace

void find_prefixes(std::vector<Action>& actions, std::size_t cores) {
  struct Group {
    std::vector<Action*> members;
    Strings directives;
  };
  // Making the header takes longer than one compile, and the other cores wait for it.
  const std::size_t enough = std::max<std::size_t>(4, 3 * cores);
  if (static_cast<std::size_t>(std::ranges::count_if(actions, can_use_one)) < enough) {
    return;
  }
  std::map<Digest, Group> groups;
  for (auto& action : actions) {
    const Strings directives = can_use_one(action) ? directives_of(action) : Strings{};
    if (directives.empty()) {
      continue;
    }
    Group& group =
        groups.try_emplace(kin_of(action, directives), Group{{}, directives}).first->second;
    group.members.push_back(&action);
    group.directives.erase(std::ranges::mismatch(group.directives, directives).in1,
                           group.directives.end());
  }
  for (const auto& [kin, group] : groups) {
    Prefix prefix{leading_directives(join(group.directives, "\n")), group.members[0]->unit.macros};
    if (group.members.size() < enough || prefix.directives.empty()) {
      continue;
    }
    for (const Action* action : group.members) {
      std::erase_if(prefix.macros,
                    [&](const auto& macro) { return !has(action->unit.macros, macro); });
    }
    std::set<std::string> varying;
    for (const Action* action : group.members) {
      for (const auto& macro : action->unit.macros) {
        if (!has(prefix.macros, macro)) {
          varying.insert(macro.substr(2, macro.find_first_of("=(") - 2));
        }
      }
    }
    prefix.varying.assign(varying.begin(), varying.end());
    prefix.directory = hash_value(std::pair(kin, prefix)).hex();
    for (Action* action : group.members) {
      action->prefix = prefix;
    }
  }
}

}  // namespace kjit
