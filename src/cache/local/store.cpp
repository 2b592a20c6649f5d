#include "cache/local/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"
#include "util/record.hpp"

namespace kjit::cache {
namespace {

std::string key_directory(const std::string& root, const Digest& key) {
  const std::string name = key.hex();
  return fmt::format("{}/entries/{}/{}", root, name.substr(0, 2), name);
}

/// Why the fallback cache directory is unsafe; empty where it is safe. Another user could create it
/// first, and so choose what this user loads.
std::string why_not_private(const std::string& directory) {
  struct stat status{};
  if (lstat(directory.c_str(), &status) != 0) {
    return can_write_in(directory) ? "" : directory + " cannot be made either";
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    return "the fallback " + directory + " is owned by another user, or is no directory";
  }
  return (status.st_mode & (S_IWGRP | S_IWOTH)) == 0
             ? ""
             : "other users can write to the fallback " + directory;
}

}  // namespace

std::string store_root(const std::string& directory) { return path::join(directory, "kjit-v1"); }

CachePlaces choose_cache(const std::string& directory, const Strings& layers,
                         const Environment& environment) {
  CachePlaces places;
  places.wanted = directory.empty() ? environment.get("KJIT_CACHE_DIR") : directory;
  if (const auto& base = environment.get("XDG_CACHE_HOME");
      places.wanted.empty() && base.starts_with('/')) {
    places.wanted = base + "/kjit";
  }
  if (const auto& home = environment.get("HOME"); places.wanted.empty() && !home.empty()) {
    places.wanted = home + "/.cache/kjit";
  }
  if (!places.wanted.empty()) {
    places.wanted = path::absolute(places.wanted);
    if (can_write_in(store_root(places.wanted) + "/tmp")) {
      places.writable = places.wanted;
    } else {
      places.layers.push_back(places.wanted);
    }
  }
  for (const auto& layer : layers.empty() ? environment.paths("KJIT_CACHE_LAYERS") : layers) {
    add_once(places.layers, path::absolute(layer));
  }
  if (places.writable.empty()) {
    const std::string& tmpdir = environment.get("TMPDIR");
    const std::string base = tmpdir.empty() || !can_write_in(tmpdir) ? "/tmp" : tmpdir;
    const std::string fallback = fmt::format("{}/kjit-{}", path::absolute(base), geteuid());
    places.obstacle = why_not_private(fallback);
    places.writable = places.obstacle.empty() ? fallback : "";
  }
  return places;
}

std::optional<Entry> read_entry(const std::string& path) {
  constexpr std::size_t kUsualHead = 8192;
  auto head = try_read_file(path, kUsualHead);
  if (head && record::size(*head) > head->size()) {
    head = try_read_file(path, record::size(*head));
  }
  return record::decode<Entry>(head, path);
}

std::optional<std::string> read_payload(const Stored& stored) {
  auto bytes = try_read_file(stored.path);
  if (bytes) {
    bytes->erase(0, record::size(*bytes));
  }
  return bytes && hash(*bytes) == stored.entry.payload ? std::move(bytes) : std::nullopt;
}

bool touch_entry(const std::string& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0 || access(path.c_str(), F_OK) == 0;
}

Store::Store(CachePlaces places, Disk& disk)
    : places_(std::move(places)),
      checker_(disk, [this](const Digest& name) { return load_list(name); }) {
  if (!places_.writable.empty()) {
    paths_.push_back(store_root(places_.writable));
  }
  for (const auto& layer : places_.layers) {
    add_once(paths_, store_root(layer));
  }
}

std::optional<Dependencies> Store::load_list(const Digest& name) const {
  for (const auto& root : paths_) {
    const std::string path = root + "/inputs/" + name.hex();
    if (auto deps = record::decode<Dependencies>(try_read_file(path), path);
        deps && hash_value(*deps) == name) {
      return deps;
    }
  }
  return std::nullopt;
}

std::shared_ptr<const Stored> Store::find(const Digest& key, const Site& site) {
  const auto [candidates, is_new] = candidates_.try_emplace(key);
  for (const auto& root : is_new ? paths_ : Strings{}) {
    const std::string directory = key_directory(root, key);
    for (const auto& name : list_directory(directory)) {
      std::string path = path::join(directory, name);
      if (auto entry = rejected_.contains(path) ? std::nullopt : read_entry(path);
          entry && entry->key.digest() == key) {
        candidates->second.push_back(
            std::make_shared<const Stored>(Stored{std::move(path), std::move(*entry)}));
      }
    }
  }
  for (const auto& stored : candidates->second) {
    if (checker_.difference(stored->entry.inputs, site).empty()) {
      if (!places_.writable.empty() && path::is_under(stored->path, paths_[0])) {
        touch_entry(stored->path);
      }
      return stored;
    }
  }
  return nullptr;
}

std::optional<std::pair<std::shared_ptr<const Stored>, std::string>> Store::fetch(
    const Digest& key, const Site& site) {
  while (const auto stored = find(key, site)) {
    if (auto payload = read_payload(*stored)) {
      return std::pair(stored, std::move(*payload));
    }
    reject(stored->path);
  }
  return std::nullopt;
}

void Store::publish(const std::string& path, std::string_view bytes) {
  replace_file(path, bytes, paths_[0] + "/tmp");
  added_ += {bytes.size(), 1};
}

Stored Store::put(Entry entry, const Dependencies& deps, std::string_view payload) {
  prepare_to_write();
  DependencyLists lists;
  entry.inputs = split_shared(deps, lists);
  entry.payload = hash(payload);
  for (const auto& [name, list] : lists) {
    const std::string path = paths_[0] + "/inputs/" + name.hex();
    if (const std::string bytes = record::encode(list); try_read_file(path) != bytes) {
      publish(path, bytes);
    }
  }
  const Digest key = entry.key.digest();
  std::string path = key_directory(paths_[0], key) + "/" + hash_value(entry.inputs).hex();
  // An entry with a `transient` input serves one build, and each build adds another, so old ones
  // are removed here.
  for (const auto& name :
       entry.inputs.is_transient() ? list_directory(path::parent(path)) : Strings{}) {
    constexpr std::int64_t kHourNs = 3'600'000'000'000;
    const std::string other = path::join(path::parent(path), name);
    if (stamp_of_entry(other).value_or(Stamp{}).modified_ns < file_clock_ns() - kHourNs &&
        read_entry(other).value_or(Entry{}).inputs.is_transient()) {
      unlink(other.c_str());
    }
  }
  publish(path, record::encode(entry).append(payload));
  forget(key);
  return {std::move(path), std::move(entry)};
}

void Store::point(const Key& key, const Stored& target) {
  put({key, {}, target.entry.names}, {}, target.path.substr(paths_[0].size()));
}

std::optional<std::pair<Entry, std::string>> Store::follow(const Digest& key) {
  const PathMap none;
  const auto pointer = fetch(key, {none});
  for (const auto& root : pointer ? paths_ : Strings{}) {
    const auto entry = read_entry(root + pointer->second);
    if (auto payload = entry ? read_payload({root + pointer->second, *entry}) : std::nullopt) {
      return std::pair(*entry, std::move(*payload));
    }
  }
  return std::nullopt;
}

void Store::reject(const std::string& path) {
  // A path that could be removed is not remembered, since a new entry may take its name.
  if (places_.writable.empty() || !path::is_under(path, paths_[0]) ||
      (unlink(path.c_str()) != 0 && errno != ENOENT)) {
    rejected_.insert(path);
  }
  forget(Digest::from_hex(path::name(path::parent(path))).value_or(Digest{}));
}

void Store::forget(const Digest& key) { candidates_.erase(key); }

void Store::prepare_to_write() const {
  std::string obstacle = places_.obstacle;
  if (obstacle.empty() && places_.writable != places_.wanted) {
    mkdir(places_.writable.c_str(), 0700);
    obstacle = why_not_private(places_.writable);
  }
  if (!obstacle.empty()) {
    const std::string cause = places_.wanted.empty()
                                  ? "there is no HOME for a cache"
                                  : "the cache " + places_.wanted + " is not writable";
    throw Error(Fault::failed, fmt::format("{}, and {}", cause, obstacle),
                "set KJIT_CACHE_DIR or --cache-dir to a writable directory");
  }
}

std::string Store::lock_file() const { return store_root(places_.writable) + "/locks/keys"; }

}  // namespace kjit::cache
