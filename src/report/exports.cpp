#include "report/exports.hpp"

#include <nlohmann/json.hpp>
#include <set>

namespace kjit {

std::string format_compile_commands(const Ledger& ledger, const std::string& out) {
  std::set<Digest> seen;
  Strings entries;
  for (const auto& record : ledger.records) {
    for (const auto& command : record.second.commands) {
      if (seen.insert(hash_value(command)).second) {
        entries.push_back(dump_json(
            {{"directory", out}, {"file", command.file}, {"arguments", command.arguments}}));
      }
    }
  }
  return "[\n" + join(entries, ",\n") + "\n]\n";
}

std::string format_trace(const std::vector<Span>& spans) {
  const auto microseconds = [](double seconds) { return static_cast<std::int64_t>(seconds * 1e6); };
  Strings events{dump_json(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", "kjit build"}}}})};
  for (const auto& span : spans) {
    events.push_back(dump_json({{"name", span.label},
                                {"ph", "X"},
                                {"ts", microseconds(span.start)},
                                {"dur", microseconds(span.seconds)},
                                {"pid", 1},
                                {"tid", span.lane + 1},
                                {"args", {{"peak_bytes", span.peak_bytes}}}}));
  }
  return "{\"traceEvents\": [\n" + join(events, ",\n") + "\n]}\n";
}

}  // namespace kjit
