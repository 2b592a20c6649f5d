#pragma once

#include <atomic>
#include <vector>

#include "kjit/kjit.h"
#include "runtime/sync.hpp"
#include "util/error.hpp"

namespace kjit::runtime {

/// The hooks at one moment. Launches read a list without a lock, so none is changed or freed.
struct HookList {
  struct Pair {
    std::uint64_t id;
    kjit_hook before;
    kjit_hook after;
    void* user;
  };
  std::vector<Pair> pairs;
  std::uint64_t last_id = 0;
  const HookList* earlier = nullptr;
};

inline constinit std::atomic<const HookList*> hook_list = nullptr;

inline std::uint64_t add_hooks(kjit_hook before, kjit_hook after, void* user) {
  const std::scoped_lock lock(sync().quick);
  HookList next = hook_list == nullptr ? HookList() : *hook_list;
  next.pairs.push_back({++next.last_id, before, after, user});
  next.earlier = hook_list;
  hook_list = new HookList(next);
  return next.last_id;
}

inline void remove_hooks(std::uint64_t id) {
  const std::scoped_lock lock(sync().quick);
  HookList next = hook_list == nullptr ? HookList() : *hook_list;
  if (std::erase_if(next.pairs, [&](const auto& pair) { return pair.id == id; }) == 0) {
    throw Error(Fault::usage, "there are no hooks with that id");
  }
  next.earlier = hook_list;
  hook_list = new HookList(next);
}

/// Calls `launch` between the hooks.
template <class Launch>
void with_hooks(kjit_launch_event event, const Launch& launch) {
  const HookList* list = hook_list.load(std::memory_order_acquire);
  if (list == nullptr) {
    launch();
    return;
  }
  const auto finish = [&] {
    for (auto pair = list->pairs.rbegin(); pair != list->pairs.rend(); ++pair) {
      if (pair->after != nullptr) {
        pair->after(&event, pair->user);
      }
    }
  };
  for (const auto& pair : list->pairs) {
    if (pair.before != nullptr) {
      pair.before(&event, pair.user);
    }
  }
  try {
    launch();
  } catch (const Error& error) {
    event.status = static_cast<kjit_status>(error.fault());
    finish();
    throw;
  }
  finish();
}

}  // namespace kjit::runtime
