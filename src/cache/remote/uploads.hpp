#pragma once

#include <map>
#include <set>
#include <string>

#include "cache/remote/entry_list.hpp"
#include "net/transport.hpp"

namespace kjit::cache {

/// Takes entries to a remote cache: their lists, then themselves, then their entry list. It stops
/// at the first transfer that fails.
class Uploads {
 public:
  /// `is_damaged` sends it even if its entry list names it.
  void send(net::Transport& transport, const Stored& stored, bool is_damaged);

  /// All that the entries name must be here.
  DependencyLists lists;
  /// Those that the remote has.
  std::set<Digest> remote_lists;
  std::size_t sent = 0;
  std::string failure;

 private:
  struct Upload {
    std::string path;
    Digest key;
    Digest payload;
    EntryList::Item item;
  };
  using Next = std::function<void()>;

  void read_entry_list(const Digest& key, std::function<void(EntryList)> next);
  void put(const std::string& path, std::function<std::string()> load, Next next);
  void send_lists(const std::shared_ptr<Upload>& upload);
  void send_entry(const std::shared_ptr<Upload>& upload);
  void fail(const std::string& cause);

  /// The transport of the latest `send`, which runs all callbacks.
  net::Transport* transport_ = nullptr;
  /// What waits for a list that is on its way.
  std::map<Digest, std::vector<Next>> waiting_;
};

}  // namespace kjit::cache
