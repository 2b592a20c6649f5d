#pragma once

#include <string_view>

#include "commands.hpp"
#include "plan/request.hpp"

namespace kjit {

/// With the architectures left to the caller.
Request request_from(const Selection& selection);
/// Writes a result to stdout. Throws where that fails, unless the reader has gone.
void print_result(std::string_view text);

}  // namespace kjit
