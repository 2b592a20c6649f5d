#pragma once

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "runtime/resolver.hpp"

/// A least-recently-used cache of modules, keyed by all fields of their requests.
struct kjit_loader {
  explicit kjit_loader(const kjit_options& options);
  kjit_loader(const kjit_loader&) = delete;
  kjit_loader& operator=(const kjit_loader&) = delete;
  ~kjit_loader();

  /// The module may still be pending. One that has failed is never given out again.
  kjit::runtime::ModuleRef request(const kjit_request& request);
  void forget();

 private:
  /// The most recently used first.
  using Entries = std::list<std::pair<std::string, kjit::runtime::ModuleRef>>;

  std::shared_ptr<kjit::runtime::Resolver> resolver_;
  std::size_t capacity_;
  /// Entries and index are guarded by `Sync::quick`. The index's keys point into the entries.
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator> index_;
  /// A buffer for the request's key, kept so that a hit allocates nothing.
  std::string key_;
};
