#pragma once

#include <map>
#include <set>
#include <string>

#include "cache/remote/entry_list.hpp"
#include "net/transport.hpp"

namespace kjit::cache {

/// Uploads entries to a remote cache: first their dependency lists, then the entries, then their
/// entry lists. It stops at the first transfer that fails.
class Uploads {
 public:
  /// Uploads an entry unless the remote's entry list names it, or with `is_damaged` in any case.
  void send(net::Transport& transport, const Stored& stored, bool is_damaged);

  /// The shared dependency lists. Every list that a sent entry names must be here.
  DependencyLists lists;
  /// The dependency lists that the remote already has.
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
  /// The uploads that wait for a dependency list which is being sent.
  std::map<Digest, std::vector<Next>> waiting_;
};

}  // namespace kjit::cache
