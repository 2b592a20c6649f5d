#include "fetch/overwrite.hpp"

#include <fmt/format.h>

#include "net/checksum.hpp"
#include "util/disk.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::fetch {
namespace {

net::Checksums sums_in(const std::string& file) {
  try {
    return net::parse_checksums(try_read_file(file, aot::kLargestIndex).value_or(""), file);
  } catch (const Error&) {
    return {};
  }
}

bool has_own_index(const std::string& directory) {
  const std::string file = path::join(directory, net::kIndexFile);
  try {
    aot::parse_index(read_file(file, aot::kLargestIndex + 1), file);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// A new version of an AOT directory leaves the files in place that it does not list.
bool looks_like_an_artifact(const std::string& name, const std::string& file) {
  const std::string top = name.substr(0, name.find('/'));
  return top == "prebuilt" || (is_one_of(top, {target::to_string(Vendor::cuda),
                                               target::to_string(Vendor::rocm), "lib"}) &&
                               (name.ends_with(".ptx") || try_read_file(file, 4) == "\177ELF"));
}

/// The checksums of the files that unfinished fetches into `directory` were going to write.
std::set<std::string> sums_of_unfinished_fetches(const std::string& directory) {
  std::set<std::string> sums;
  const std::string state = path::join(directory, net::kFetchState);
  for (const auto& name : list_directory(state)) {
    for (const auto& listed :
         net::is_sha256(name) ? sums_in(path::join(state, name)) : net::Checksums{}) {
      sums.insert(listed.second);
    }
  }
  return sums;
}

}  // namespace

void require_replaceable(const std::string& directory, const net::Listing& listing) {
  const net::Checksums earlier = sums_in(path::join(directory, net::kChecksumsFile));
  const bool is_aot = has_own_index(directory);
  // A checksums.txt alone does not show that the directory is an earlier copy, since anybody may
  // keep one.
  bool is_copy = is_aot || std::ranges::any_of(earlier, [&](const auto& listed) {
                   return listing.sums.contains(listed.first);
                 });
  const auto unfinished = sums_of_unfinished_fetches(directory);
  Strings foreign;
  Strings listings;
  net::Checksums wanted = listing.sums;
  wanted[net::kChecksumsFile] = sha256(listing.text);
  for (const auto& [name, sum] : wanted) {
    const std::string file = path::join(directory, name);
    if (earlier.contains(name) || !stamp_of_entry(file)) {
      continue;
    }
    const std::string found = net::sha256_of_file(file);
    if (found == sum || sum.empty()) {
      // Where the local checksums.txt lists nothing, an intact file shows that this is a copy with
      // a damaged list.
      is_copy = is_copy || (earlier.empty() && !sum.empty());
    } else if (is_one_of(name, {net::kChecksumsFile, net::kIndexFile})) {
      listings.push_back(name);
    } else if (!(is_aot && looks_like_an_artifact(name, file)) && !unfinished.contains(found)) {
      foreign.push_back(name);
    }
  }
  append(foreign, is_copy ? Strings{} : listings);
  if (!foreign.empty()) {
    throw Error(Fault::failed,
                fmt::format("{} holds {} that kjit did not write and would replace: {:.300}",
                            directory, plural(foreign.size(), "file"), join(foreign, ", ")),
                "move what is in the way, or choose another directory");
  }
}

}  // namespace kjit::fetch
