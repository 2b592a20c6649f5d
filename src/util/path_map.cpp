#include "util/path_map.hpp"

#include "util/path.hpp"
#include "util/text.hpp"

namespace kjit::inline util {

bool is_toolchain_root(std::string_view name) {
  return is_one_of(name, {"", "cuda", "rocm", "cc"});
}

bool is_root_name(std::string_view name) {
  return is_toolchain_root(name) || is_one_of(name.substr(0, name.find_first_of("0123456789")),
                                              {"src", "inc", "dir", "lib", "host", kGeneratedRoot});
}

std::string PathMap::add(std::string_view stem, const std::string& path) {
  std::size_t number = 1;
  for (const auto& root : items) {
    if (root.path == path && !is_toolchain_root(root.name)) {
      return root.name;
    }
    number += root.name.starts_with(stem) ? 1 : 0;
  }
  items.push_back(
      {std::string(stem) + (stem == "src" && number == 1 ? "" : std::to_string(number)), path});
  return items.back().name;
}

std::string PathMap::resolve(std::string_view logical) const {
  const auto name = root_of(logical);
  if (name.empty()) {
    return std::string(logical);
  }
  const auto root = std::ranges::find(items, name, &Root::name);
  return root == items.end() ? "" : std::string(root->path).append(logical.substr(name.size()));
}

std::string PathMap::logical(std::string_view printed, Which which) const {
  constexpr std::string_view kWorkingDirectory = "/proc/self/cwd/";
  printed.remove_prefix(printed.starts_with(kWorkingDirectory) ? kWorkingDirectory.size() : 0);
  std::string tidy = path::tidy(printed);
  const Root* best = nullptr;
  for (const auto& root : items) {
    if ((which == Which::all || is_toolchain_root(root.name)) && root.path != "/" &&
        path::is_under(tidy, root.path) &&
        (best == nullptr || root.path.size() > best->path.size())) {
      best = &root;
    }
  }
  return best == nullptr ? tidy : best->name + tidy.substr(best->path.size());
}

std::string PathMap::unmap(std::string_view log) const {
  std::string result;
  for (const auto line : lines(log)) {
    // kjit's generated one-line source starts every include chain, so it is left out.
    if (contains(line, "from unit.") && line.ends_with(':')) {
      continue;
    }
    std::size_t start = 0;
    for (const std::string_view lead : {" from ", " of ", "ld: "}) {
      if (const auto at = line.rfind(lead); at != std::string_view::npos &&
                                            !line.starts_with("./") &&
                                            resolve(root_of(line)).empty()) {
        start = std::max(start, at + lead.size());
      }
    }
    start += line.substr(start).starts_with("./") ? 2 : 0;
    const auto name = line.substr(start, line.find_first_of("/:(", start) - start);
    const std::string real = resolve(name);
    if (real.empty()) {
      result.append(line);
    } else {
      result.append(replace_all(line.substr(0, start), "./", ""))
          .append(real)
          .append(line.substr(start + name.size()));
    }
    result += '\n';
  }
  return result;
}

}  // namespace kjit::inline util
