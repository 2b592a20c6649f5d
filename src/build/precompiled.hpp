#pragma once

#include <string>

#include "build/order.hpp"

namespace kjit {

/// The directory of a precompiled header that the order's unit can use, or nothing. The first step
/// to ask makes it, and it lasts for one build. It is refused where it could change the result:
/// its files mention a macro that varies, cannot be included twice, or have changed since.
std::string precompiled_header(const Order& order, Workspace& workspace, std::int64_t start_ns);

}  // namespace kjit
