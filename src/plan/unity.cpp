#include "plan/unity.hpp"

#include <map>

namespace kjit {

Groups singles(std::size_t count) {
  Groups groups;
  while (groups.size() < count) {
    groups.push_back({groups.size()});
  }
  return groups;
}

Groups first_groups(const Module& module) {
  // Bounds the memory of one compiler, and what an edit recompiles.
  constexpr std::size_t kLargest = 32;
  const auto& unity = module.variant.unity;
  if (!unity || module.mode.plain || module.mode.no_unity) {
    return singles(module.inputs.size());
  }
  Groups groups;
  std::map<Strings, std::size_t> open;
  for (std::size_t i = 0; i < module.inputs.size(); ++i) {
    const Input& input = module.inputs[i];
    Strings kin = names_of(input.archs);
    kin.push_back(std::to_string(static_cast<int>(input.language)));
    for (const auto& flag : input.flags) {
      kin.push_back(flag.value);
    }
    bool stays_alone = input.language == Language::ptx;
    if (unity->groups) {
      const auto stated = std::ranges::find_if(*unity->groups, [&](const Strings& patterns) {
        return matches_any(patterns, input.name());
      });
      stays_alone = stays_alone || stated == unity->groups->end();
      kin.push_back(std::to_string(stated - unity->groups->begin()));
    }
    if (stays_alone) {
      groups.push_back({i});
      continue;
    }
    auto& group = open.try_emplace(kin, groups.size()).first->second;
    if (group < groups.size() && groups[group].size() == kLargest && !unity->groups) {
      group = groups.size();
    }
    (group == groups.size() ? groups.emplace_back() : groups[group]).push_back(i);
  }
  return groups;
}

Groups split_group(const Strings& sources, std::string_view log) {
  std::vector<bool> blamed(sources.size());
  for (const auto line : lines(log)) {
    const auto source = std::ranges::find(sources, line.substr(0, line.find_first_of(":(")));
    if (source != sources.end() && contains(line, "error")) {
      blamed[static_cast<std::size_t>(source - sources.begin())] = true;
    }
  }
  const auto count = static_cast<std::size_t>(std::ranges::count(blamed, true));
  // Where most of them collide, trying smaller groups would only fail again.
  if (count * 2 > sources.size()) {
    return singles(sources.size());
  }
  Groups groups(2);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    groups[(count == 0 ? i * 2 >= sources.size() : blamed[i]) ? 1 : 0].push_back(i);
  }
  return groups;
}

}  // namespace kjit
