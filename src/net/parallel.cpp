#include "net/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "util/signals.hpp"

namespace kjit::net {

void in_parallel(std::size_t count, std::size_t threads,
                 const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto serve = [&] {
    try {
      for (std::size_t i = next++; i < count && !failed; i = next++) {
        stop_if_interrupted();
        work(i);
      }
    } catch (...) {
      if (!failed.exchange(true)) {
        failure = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(count, threads)) {
      helpers.emplace_back([&] {
        block_signals_in_this_thread();
        serve();
      });
    }
    serve();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace kjit::net
