#include "report/trace.hpp"

#include <nlohmann/json.hpp>

#include "aot/index.hpp"

namespace kjit::report {

std::string format_trace(const std::vector<exec::Span>& spans) {
  const auto microseconds = [](double seconds) { return static_cast<std::int64_t>(seconds * 1e6); };
  Strings events{aot::dump_json(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", "kjit build"}}}})};
  for (const auto& span : spans) {
    events.push_back(aot::dump_json({{"name", span.label},
                                     {"ph", "X"},
                                     {"ts", microseconds(span.start)},
                                     {"dur", microseconds(span.seconds)},
                                     {"pid", 1},
                                     {"tid", span.lane + 1},
                                     {"args", {{"peak_bytes", span.peak_bytes}}}}));
  }
  return "{\"traceEvents\": [\n" + join(events, ",\n") + "\n]}\n";
}

std::vector<exec::Span> parse_trace(std::string_view text) {
  std::vector<exec::Span> spans;
  try {
    const auto trace = nlohmann::json::parse(text);
    for (const auto& event : trace.at("traceEvents")) {
      if (event.at("ph") == "X") {
        spans.push_back({event.at("name").get<std::string>(), event.at("ts").get<double>() / 1e6,
                         event.at("dur").get<double>() / 1e6,
                         event.at("tid").get<std::size_t>() - 1,
                         event.at("args").at("peak_bytes").get<std::uint64_t>()});
      }
    }
  } catch (const nlohmann::json::exception&) {
    spans.clear();
  }
  return spans;
}

}  // namespace kjit::report
