#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "aot/index.hpp"

// What a directory with a checksums.txt holds, and how to select part of it. Without kjit's
// index.json it is another tool's, such as FlashInfer's, and only its file names describe it.

namespace kjit::net {

constexpr const char* kChecksumsFile = "checksums.txt";
constexpr const char* kIndexFile = "index.json";
/// Where an unfinished or narrowed fetch keeps what it needs next time.
constexpr const char* kFetchState = ".kjit-fetch";

/// SHA-256 by path.
using Checksums = std::map<std::string, std::string>;

/// Reads what sha256sum writes. Throws for any other line, and for a path that would leave the
/// directory, naming `where`.
Checksums parse_checksums(std::string_view text, std::string_view where);
std::string format_checksums(const Checksums& sums);

struct Listing {
  /// The checksums of all files but checksums.txt, whose content is `text`.
  Checksums sums;
  std::string text;
  std::optional<aot::Index> index;
  std::string index_text;

  /// Parses the content of index.json. Throws where it and `sums` disagree.
  void set_index(std::string content, std::string_view where);
  /// The sizes that the index states, by path.
  [[nodiscard]] std::map<std::string, std::uint64_t> sizes() const;
};

/// Checks index.json, but no other file, against checksums.txt.
Listing read_listing(const std::string& directory);

/// A binary, with the files that must travel with it.
struct Item {
  std::string name;
  std::string spec;
  /// The binary's architectures; none where its name does not tell.
  Archs archs;
  /// The paths of the item's files, with the binary first.
  Strings files;
};

/// The listing's binaries. A file that is in no item, such as a header, belongs to every selection.
std::vector<Item> items_of(const Listing& listing);
/// The listing of a directory with only the `kept` items. With all of them, it is unchanged.
Listing narrow(const Listing& listing, const std::vector<Item>& kept);

/// Clears the index's `lacking`, since a selection is complete in itself, and renders index.json
/// and checksums.txt anew.
Listing as_selection(Listing listing);

struct Filter {
  /// GPUs: an item is kept if it runs on one of them.
  Archs archs;
  Strings only;

  [[nodiscard]] bool is_empty() const { return archs.empty() && only.empty(); }
};

bool passes(const Item& item, const Filter& filter);
/// The items that pass the filter. Throws where a filter leaves nothing.
std::vector<Item> select_items(const Listing& listing, const Filter& filter);

/// Whether the file is a shared library, which is made executable. Modes go by name, since a server
/// keeps none.
bool is_library_name(std::string_view path);

}  // namespace kjit::net
