#pragma once

#include <string>
#include <vector>

#include "build/round.hpp"
#include "plan/ledger.hpp"

// Files for other programs to read.

namespace kjit {

/// compile_commands.json for all that the directory `out` holds or has failed to build.
std::string format_compile_commands(const Ledger& ledger, const std::string& out);
/// A timeline in the Trace Event format, which Perfetto opens.
std::string format_trace(const std::vector<Span>& spans);

}  // namespace kjit
