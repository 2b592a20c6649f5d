#include "remote/uploads.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/record.hpp"

namespace kjit {

void Uploads::fail(Transport& transport, const std::string& cause) {
  if (failure.empty()) {
    failure = cause;
  }
  transport.abandon();
}

void Uploads::read_shelf(Transport& transport, const Digest& key, std::function<void(Shelf)> next) {
  const auto then = [this, &transport, next = std::move(next)](const Reply& reply) {
    if (reply.is == Reply::Is::failed) {
      fail(transport, reply.cause);
    } else {
      next(unpack_shelf(reply.body).value_or(Shelf{}));
    }
  };
  if (failure.empty()) {
    transport.add({shelf_path(key), then, compressed_bound(kLargestRecord)}, true);
  }
}

void Uploads::put(Transport& transport, const std::string& path, std::function<std::string()> load,
                  Next next) {
  const auto then = [this, &transport, next = std::move(next)](const Reply& reply) {
    if (reply.is == Reply::Is::done) {
      next();
    } else {
      fail(transport, reply.cause);
    }
  };
  // Entries that are under way come first, so that a wait that is cut short leaves whole ones.
  if (failure.empty()) {
    transport.add(
        {.path = path, .then = then, .load = [load = std::move(load)] { return compress(load()); }},
        true);
  }
}

void Uploads::send(Transport& transport, const Stored& stored, bool is_damaged) {
  const auto parcel = std::make_shared<Parcel>(
      Parcel{stored.path, stored.entry.key.digest(), stored.entry.payload, {stored.entry.inputs}});
  read_shelf(transport, parcel->key, [this, &transport, parcel, is_damaged](const Shelf& shelf) {
    if (is_damaged || !shelf.holds(hash_value(parcel->place.inputs))) {
      send_lists(transport, parcel);
    }
  });
}

void Uploads::send_lists(Transport& transport, const std::shared_ptr<Parcel>& parcel) {
  for (const auto& name : parcel->place.inputs.shared) {
    if (lists_there.contains(name)) {
      continue;
    }
    auto& waiters = waiting_[name];
    waiters.emplace_back([this, &transport, parcel] { send_lists(transport, parcel); });
    if (waiters.size() == 1) {
      put(
          transport, remote_list_path(name),
          [bytes = record::encode(lists.at(name))] { return bytes; },
          [this, name] {
            lists_there.insert(name);
            for (const auto& waiter : std::exchange(waiting_[name], {})) {
              waiter();
            }
          });
    }
    return;
  }
  send_entry(transport, parcel);
}

void Uploads::send_entry(Transport& transport, const std::shared_ptr<Parcel>& parcel) {
  const auto load = [parcel] {
    std::string bytes = read_file(parcel->path);
    if (hash(std::string_view(bytes).substr(std::min(record::size(bytes), bytes.size()))) !=
        parcel->payload) {
      throw Error(Fault::failed, fmt::format("{} is damaged", parcel->path));
    }
    parcel->place.bytes = bytes.size();
    return bytes;
  };
  // The shelf is read anew, which leaves other writers the least time to be overwritten.
  const auto shelve = [this, &transport, parcel](Shelf shelf) {
    shelf.add(parcel->place);
    put(
        transport, shelf_path(parcel->key), [bytes = record::encode(shelf)] { return bytes; },
        [this] { ++sent; });
  };
  put(transport, remote_entry_path(parcel->key, hash_value(parcel->place.inputs)), load,
      [this, &transport, parcel, shelve] { read_shelf(transport, parcel->key, shelve); });
}

}  // namespace kjit
