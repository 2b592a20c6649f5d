#include "net/listing.hpp"

#include <fmt/format.h>

#include "aot/query.hpp"
#include "net/checksum.hpp"
#include "target/compat.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::net {
namespace {

std::string unescape(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '\\' && i + 1 < text.size();
    const char c = text[is_escape ? ++i : i];
    result += is_escape && c == 'n' ? '\n' : is_escape && c == 'r' ? '\r' : c;
  }
  return result;
}

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }

/// The architectures in names such as fmhaSm100fKernel_X.cubin, Bmm_X_sm103a.cubin and
/// x.gfx942.hsaco.
Archs archs_in_name(const std::string& name) {
  const std::string low = lower(name) + "   ";
  Archs archs;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && is_lower(name[i - 1]) && is_lower(name[i])) {
      continue;
    }
    if (low.compare(i, 3, "gfx") == 0 && is_digit(low[i + 3])) {
      add_once(archs, Arch{low.substr(i, low.find_first_not_of("0123456789abcdef", i + 3) - i)});
    } else if (low.compare(i, 2, "sm") == 0) {
      const std::size_t begin = i + (low[i + 2] == '_' ? 3 : 2);
      const std::size_t end = low.find_first_not_of("0123456789", begin);
      const bool has_suffix = (low[end] == 'a' || low[end] == 'f') &&
                              (end + 1 >= name.size() || !is_lower(name[end + 1]));
      if (end - begin == 2 || end - begin == 3) {
        add_once(archs, Arch{"sm_" + low.substr(begin, end - begin + (has_suffix ? 1 : 0))});
      }
    }
  }
  return archs;
}

bool is_needed_by(const Artifact& artifact, const std::string& file) {
  return (file.starts_with("lib/") && has(artifact.contents.needs, file.substr(4))) ||
         std::ranges::any_of(artifact.downloads, [&](const std::string& directory) {
           return path::is_under(file, directory);
         });
}

/// A hint for a filter that matches nothing: the targets of the items that `only` names, or else
/// all names.
std::string alternatives(const std::vector<Item>& items, const Strings& only) {
  Archs present;
  std::set<std::string> names;
  for (const auto& item : items) {
    names.insert(item.name);
    if (passes(item, {{}, only})) {
      append(present, item.archs);
    }
  }
  if (!present.empty()) {
    return "there are some for " + join(target::names_of(target::in_order(present)), ", ");
  }
  const std::string all = join(Strings(names.begin(), names.end()), ", ");
  return names.empty() ? "" : fmt::format("the names are {:.300}", all);
}

}  // namespace

Checksums parse_checksums(std::string_view text, std::string_view where) {
  Checksums sums;
  for (auto line : split(text, "\r\n")) {
    if (line.starts_with('#') || trim(line).empty()) {
      continue;
    }
    const bool is_escaped = line.starts_with('\\');
    line.remove_prefix(is_escaped ? 1 : 0);
    if (line.size() < 66 || !is_sha256(line.substr(0, 64)) || !trim(line.substr(64, 1)).empty()) {
      throw Error(Fault::failed, fmt::format("{} has a line that is not a SHA-256 and a path: {:?}",
                                             where, line.substr(0, 100)));
    }
    const auto written = line.substr(line[65] == ' ' || line[65] == '*' ? 66 : 65);
    const std::string listed = is_escaped ? unescape(written) : std::string(written);
    const std::string path = path::tidy(listed);
    if (!path::stays_inside(listed) || path::is_under(path, kFetchState)) {
      throw Error(Fault::failed,
                  fmt::format("{} is refused: it lists {:?}, which {}", where, listed,
                              path::stays_inside(listed) ? "is a name that kjit keeps for itself"
                                                         : "would leave the directory"));
    }
    const std::string sum = lower(line.substr(0, 64));
    // `sha256sum * >checksums.txt` lists the file itself, with a sum that cannot be right.
    if (path != kChecksumsFile && sums.try_emplace(path, sum).first->second != sum) {
      throw Error(Fault::failed, fmt::format("{} gives two checksums for {}", where, path));
    }
  }
  return sums;
}

std::string format_checksums(const Checksums& sums) {
  std::string text;
  for (const auto& [path, sum] : sums) {
    const std::string escaped =
        replace_all(replace_all(replace_all(path, "\\", "\\\\"), "\n", "\\n"), "\r", "\\r");
    text += fmt::format("{}{}  {}\n", escaped == path ? "" : "\\", sum, escaped);
  }
  return text;
}

void Listing::set_index(std::string content, std::string_view where) {
  index_text = std::move(content);
  if (!contains(index_text, "\"artifacts\"") || !contains(index_text, "\"runtimes\"")) {
    return;
  }
  index = aot::parse_index(index_text, where);
  for (const auto& file : aot::files_of(*index)) {
    if (const auto listed = sums.find(file.path);
        listed == sums.end() || listed->second != file.sha256) {
      throw Error(Fault::failed,
                  fmt::format("{} and checksums.txt disagree on {}", where, file.path));
    }
  }
}

std::map<std::string, std::uint64_t> Listing::sizes() const {
  std::map<std::string, std::uint64_t> known;
  if (index) {
    for (const auto& file : aot::files_of(*index)) {
      known[file.path] = file.bytes;
    }
  }
  return known;
}

Listing read_listing(const std::string& directory) {
  const std::string where = path::join(directory, kChecksumsFile);
  Listing listing{.text = read_file(where)};
  listing.sums = parse_checksums(listing.text, where);
  if (const auto listed = listing.sums.find(kIndexFile); listed != listing.sums.end()) {
    const std::string path = path::join(directory, kIndexFile);
    std::string content = read_file(path);
    if (const std::string sum = sha256(content); sum != listed->second) {
      throw Error(Fault::failed, fmt::format("{} is damaged: expected SHA-256 {}, but found {}",
                                             path, listed->second, sum));
    }
    listing.set_index(std::move(content), path);
  }
  return listing;
}

std::vector<Item> items_of(const Listing& listing) {
  std::vector<Item> items;
  if (!listing.index) {
    for (const auto& [path, sum] : listing.sums) {
      if (is_one_of(path::extension(path), {".cubin", ".fatbin", ".ptx", ".hsaco", ".co", ".so"})) {
        const std::string name = path::name(path);
        const std::string stem = name.substr(0, name.rfind('.'));
        const Archs archs = archs_in_name(name);
        items.push_back({stem, stem, archs.empty() ? archs_in_name(path) : archs, {path}});
      }
    }
    return items;
  }
  for (const auto& artifact : listing.index->artifacts) {
    Item item{artifact.name, artifact.spec, artifact.archs, {artifact.path}};
    for (const auto& runtime : listing.index->runtimes) {
      if (is_needed_by(artifact, runtime.path)) {
        item.files.push_back(runtime.path);
      }
    }
    items.push_back(std::move(item));
  }
  return items;
}

Listing narrow(const Listing& listing, const std::vector<Item>& kept) {
  Listing part{listing.sums};
  for (const auto& item : items_of(listing)) {
    for (const auto& file : item.files) {
      part.sums.erase(file);
    }
  }
  for (const auto& item : kept) {
    for (const auto& file : item.files) {
      part.sums[file] = listing.sums.at(file);
    }
  }
  if (part.sums.size() == listing.sums.size()) {
    return listing;
  }
  part.index_text = listing.index_text;
  if (listing.index) {
    part.index = listing.index;
    const auto is_gone = [&](const auto& file) { return !part.sums.contains(file.path); };
    std::erase_if(part.index->artifacts, is_gone);
    std::erase_if(part.index->runtimes, is_gone);
  }
  return as_selection(std::move(part));
}

Listing as_selection(Listing listing) {
  if (listing.index) {
    listing.index->lacking.clear();
    listing.index_text = aot::format_index(*listing.index);
    listing.sums[kIndexFile] = sha256(listing.index_text);
  }
  listing.text = format_checksums(listing.sums);
  return listing;
}

bool passes(const Item& item, const Filter& filter) {
  const auto serves = [&](const Arch& gpu) {
    return target::best_for(item.archs, {gpu}) || target::matches_arch({gpu.name}, item.archs[0]);
  };
  const auto names = [&](const std::string& glob) {
    return aot::selects(glob, item.name, item.spec) || matches(glob, item.files[0]);
  };
  return (filter.only.empty() || std::ranges::any_of(filter.only, names)) &&
         (filter.archs.empty() || item.archs.empty() || std::ranges::any_of(filter.archs, serves));
}

std::vector<Item> select_items(const Listing& listing, const Filter& filter) {
  std::vector<Item> items = items_of(listing);
  std::erase_if(items, [&](const Item& item) { return !passes(item, filter); });
  if (items.empty() && !filter.is_empty()) {
    Strings asked = target::names_of(filter.archs);
    append(asked, filter.only);
    throw Error(Fault::failed, fmt::format("no binary matches {}", join(asked, ", ")),
                alternatives(items_of(listing), filter.only));
  }
  return items;
}

bool is_library_name(std::string_view path) {
  return path.ends_with(".so") || contains(path::name(path), ".so.");
}

}  // namespace kjit::net
