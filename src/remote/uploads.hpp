#pragma once

#include <map>
#include <set>
#include <string>

#include "remote/shelf.hpp"
#include "remote/transport.hpp"

namespace kjit {

/// Takes entries to a remote cache: their lists, then themselves, then their shelf. It stops at the
/// first transfer that fails.
class Uploads {
 public:
  /// `is_damaged` sends it even if its shelf names it.
  void send(Transport& transport, const Stored& stored, bool is_damaged);

  /// All that the entries name must be here.
  FactLists lists;
  /// Those that the remote has.
  std::set<Digest> lists_there;
  std::size_t sent = 0;
  std::string failure;

 private:
  struct Parcel {
    std::string path;
    Digest key;
    Digest payload;
    Shelf::Place place;
  };
  using Next = std::function<void()>;

  void read_shelf(Transport& transport, const Digest& key, std::function<void(Shelf)> next);
  void put(Transport& transport, const std::string& path, std::function<std::string()> load,
           Next next);
  void send_lists(Transport& transport, const std::shared_ptr<Parcel>& parcel);
  void send_entry(Transport& transport, const std::shared_ptr<Parcel>& parcel);
  void fail(Transport& transport, const std::string& cause);

  /// What waits for a list that is on its way.
  std::map<Digest, std::vector<Next>> waiting_;
};

}  // namespace kjit
