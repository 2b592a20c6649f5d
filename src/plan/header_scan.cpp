#include "plan/header_scan.hpp"

#include <memory>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "compiler/deps/directives.hpp"
#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::plan {
namespace {

/// The header names in a file, each with whether it is also looked for beside that file.
using Mentions = std::set<std::pair<std::string, bool>>;

/// The header names in the text with this digest. They are remembered for the whole process, since
/// a server checks the same headers again and again.
std::shared_ptr<const Mentions> mentions_in(const Digest& content,
                                            const std::function<std::string()>& read) {
  constexpr std::size_t kMostRemembered = 50'000;
  static std::mutex mutex;
  static std::unordered_map<Digest, std::shared_ptr<const Mentions>> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(content); found != known.end()) {
    return found->second;
  }
  auto mentions = std::make_shared<Mentions>();
  const std::string text = read();
  for (const auto& mention : compiler::scan_directives(text).mentions) {
    mentions->emplace(mention.name, mention.quoted);
  }
  if (known.size() == kMostRemembered) {
    known.clear();
  }
  // The file may have changed since it was hashed.
  if (hash(text) == content) {
    known[content] = mentions;
  }
  return mentions;
}

}  // namespace

const HeaderScan::Reach& HeaderScan::reach(const Digest& content,
                                           const std::function<std::string()>& read,
                                           const std::string& beside, const Strings& directories) {
  if (std::exchange(generation_, disk_.generation()) != disk_.generation()) {
    known_.clear();
  }
  const auto first = mentions_in(content, read);
  const auto [known, is_new] =
      known_.try_emplace(hash_value(std::tuple(*first, beside, directories)));
  Reach& reach = known->second;
  if (!is_new) {
    return reach;
  }
  std::set<std::tuple<std::string, std::size_t, Digest>> finds;
  std::unordered_set<std::string> searched;
  std::set<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>> entered;
  std::vector<std::pair<std::shared_ptr<const Mentions>, std::string>> pending;
  const auto look = [&](const std::string& directory, const std::string& name, std::size_t place) {
    // Most names belong to another directory, which their first component shows.
    const std::string top = path::join(directory, name.substr(0, name.find('/', 1)));
    const std::string file = path::join(directory, name);
    const auto digest =
        disk_.kind(top) == Dependency::Is::absent ? std::nullopt : disk_.digest(file);
    if (!digest) {
      return;
    }
    finds.emplace(name, place, *digest);
    reach.contents.insert(*digest);
    const Stamp stamp = disk_.stamp(file);
    if (entered.emplace(stamp.device, stamp.inode, disk_.stamp(path::parent(file)).inode).second) {
      pending.emplace_back(mentions_in(*digest, [&] { return try_read_file(file).value_or(""); }),
                           path::parent(file));
    }
  };
  for (pending.emplace_back(first, beside); !pending.empty();) {
    const auto [mentions, directory] = std::move(pending.back());
    pending.pop_back();
    for (const auto& [name, quoted] : *mentions) {
      if (quoted || name.starts_with('/')) {
        look(directory, name, 0);
      }
      const bool is_unsearched = !name.starts_with('/') && searched.insert(name).second;
      for (std::size_t i = 0; is_unsearched && i < directories.size(); ++i) {
        look(directories[i], name, i + 1);
      }
    }
  }
  reach.digest = hash_value(finds);
  return reach;
}

}  // namespace kjit::plan
