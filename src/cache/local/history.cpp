#include "cache/local/history.hpp"

#include <poll.h>

#include "util/error.hpp"
#include "util/lock.hpp"
#include "util/log.hpp"
#include "util/record.hpp"

namespace kjit::cache {
namespace {

History::Table load(const std::string& directory) {
  const std::string path = store_root(directory) + "/history";
  return record::decode<History::Table>(try_read_file(path), path).value_or(History::Table{});
}

}  // namespace

History::History(const CachePlaces& places)
    : directory_(places.writable), known_(load(places.writable)) {
  for (const auto& layer : places.layers) {
    known_.merge(load(layer));
  }
}

std::optional<Usage> History::find(const Name& name) const {
  for (const auto& digest : {name.own, name.family}) {
    for (const Table* table : {&noted_, &known_}) {
      if (const auto found = table->find(digest); found != table->end()) {
        return found->second;
      }
    }
  }
  return std::nullopt;
}

void History::note(const Name& name, const Usage& usage) {
  noted_[name.own] = usage;
  Usage& family = noted_[name.family];
  family = {std::max(family.seconds, usage.seconds), std::max(family.peak_bytes, usage.peak_bytes)};
}

void History::save() const {
  constexpr std::size_t kMostKept = 200'000;
  if (noted_.empty()) {
    return;
  }
  // Shards that share a cache finish at about the same time, so they take turns. The wait is
  // bounded, since a lost update only loses timings.
  Locks locks(store_root(directory_) + "/locks/keys");
  for (int tries = 0; tries < 200 && !locks.try_take(hash("history")); ++tries) {
    poll(nullptr, 0, 5);
  }
  Table table = noted_;
  if (Table older = load(directory_); older.size() < kMostKept) {
    table.merge(older);
  }
  try {
    replace_file(store_root(directory_) + "/history", record::encode(table),
                 store_root(directory_) + "/tmp");
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

}  // namespace kjit::cache
