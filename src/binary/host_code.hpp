#pragma once

#include "binary/compare.hpp"

namespace kjit::binary {

/// Compares what two sets of objects do on the host: each exported function and variable, with all
/// that it calls and refers to, whatever those are named and wherever they lie. Each function and
/// variable must have a section of its own, unless the sets have the same units.
void compare_host_code(const Strings& fast, const Strings& plain, Comparison& result);

}  // namespace kjit::binary
