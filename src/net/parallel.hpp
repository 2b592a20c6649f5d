#pragma once

#include <cstddef>
#include <functional>

namespace kjit::net {

/// Calls `work` for 0 to count - 1, from at most `threads` threads. The first exception ends it
/// early and is thrown again, as is an interrupt.
void in_parallel(std::size_t count, std::size_t threads,
                 const std::function<void(std::size_t)>& work);

}  // namespace kjit::net
