#pragma once

#include <string>
#include <vector>

#include "exec/executor.hpp"

// Timelines in the Trace Event format, which Perfetto opens.

namespace kjit::report {

/// Where a build that ran jobs leaves its timeline, relative to the output directory.
constexpr const char* kTraceFile = ".kjit/trace.json";

std::string format_trace(const std::vector<exec::Span>& spans);
/// Reads what `format_trace` wrote; no spans if the text is damaged.
std::vector<exec::Span> parse_trace(std::string_view text);

}  // namespace kjit::report
