#include "exec/groups.hpp"

#include <algorithm>

namespace kjit::exec {

Groups singles(std::size_t count) {
  Groups groups;
  while (groups.size() < count) {
    groups.push_back({groups.size()});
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

}  // namespace kjit::exec
