#include "report/status.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "util/quantity.hpp"

namespace kjit::report {
namespace {

using build::State;

constexpr std::array kStates{State::ready, State::stale, State::missing, State::failed,
                             State::skipped};

}  // namespace

std::size_t Status::count(State state) const {
  return static_cast<std::size_t>(std::ranges::count(rows, state, &build::Row::state));
}
std::size_t Status::compiled() const {
  return static_cast<std::size_t>(std::ranges::count(rows, "compiled", &build::Row::origin));
}

std::string arch_list(const Artifact& artifact) {
  return join(target::names_of(artifact.archs), ",");
}

std::string format_json(const Status& status) {
  nlohmann::ordered_json head{{"version", 1}, {"summary", {{"total", status.rows.size()}}}};
  for (const auto state : kStates) {
    head["summary"][to_string(state)] = status.count(state);
  }
  head["summary"]["compiled"] = status.compiled();
  if (const auto& work = status.work) {
    head["work"] = {
        {"compiles", work->compiles}, {"links", work->links}, {"generators", work->generators}};
  }
  if (const auto& cache = status.cache) {
    head["cache"] = {{"path", cache->path},
                     {"bytes", cache->size.bytes},
                     {"files", cache->size.files},
                     {"hits", cache->hits},
                     {"misses", cache->misses}};
  }
  for (const auto& download : status.downloads) {
    head["downloads"].push_back({{"url", download.url},
                                 {"sha256", download.sha256},
                                 {"path", download.directory},
                                 {"bytes", download.size.bytes},
                                 {"files", download.size.files},
                                 {"missing", download.missing}});
  }
  Strings rows;
  for (const auto& row : status.rows) {
    auto json = aot::artifact_row(row.artifact, to_string(row.state));
    if (!row.origin.empty()) {
      json["origin"] = row.origin;
    }
    json["reason"] = row.reason;
    if (!row.log.empty()) {
      json["log"] = row.log;
    }
    rows.push_back(aot::dump_json(json));
  }
  return aot::format_rows(head, rows);
}

std::string format_summary(const Status& status) {
  Strings parts;
  for (const auto state : kStates) {
    if (state != State::ready && status.count(state) == 0) {
      continue;
    }
    parts.push_back(fmt::format("{} {}", status.count(state), to_string(state)));
    if (state == State::ready && status.work) {
      parts.back() += fmt::format(" ({} compiled)", status.compiled());
    }
  }
  return join(parts, ", ");
}

std::string format_table(const Status& status) {
  std::vector<std::array<std::string, 5>> table{
      {"NAME", "STATE", "ARCHITECTURES", "SIZE", "REASON"}};
  for (const auto& row : status.rows) {
    const aot::Contents& contents = row.artifact.contents;
    const std::string log = row.log.empty() ? "" : " (log: " + row.log + ")";
    table.push_back({row.artifact.name, to_string(row.state), arch_list(row.artifact),
                     contents.sha256.empty() ? "-" : format_size(contents.bytes),
                     row.state == State::ready ? "" : row.reason + log});
  }
  std::array<std::size_t, 4> widths{};
  for (const auto& cells : table) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], cells[i].size());
    }
  }
  std::string text;
  for (const auto& cells : table) {
    const auto line =
        fmt::format("{:<{}}  {:<{}}  {:<{}}  {:>{}}  {}", cells[0], widths[0], cells[1], widths[1],
                    cells[2], widths[2], cells[3], widths[3], cells[4]);
    text.append(trim(line)).append("\n");
  }
  text += "\n" + format_summary(status) + "\n";
  if (const auto& cache = status.cache) {
    text += fmt::format("cache: {} in {} at {}; {}, {} {}\n", format_size(cache->size.bytes),
                        plural(cache->size.files, "file"), cache->path, plural(cache->hits, "hit"),
                        cache->misses, cache->misses == 1 ? "miss" : "misses");
  }
  for (const auto& download : status.downloads) {
    text += fmt::format("download: {} ({:.12}), {} in {}{}\n", download.url, download.sha256,
                        format_size(download.size.bytes), plural(download.size.files, "file"),
                        download.missing > 0 ? fmt::format(", {} missing", download.missing) : "");
  }
  return text;
}

Strings skip_notes(const Status& status) {
  std::map<std::pair<std::string, std::string>, std::size_t> counts;
  for (const auto& row : status.rows) {
    if (row.state == State::skipped) {
      ++counts[{row.artifact.spec, row.reason}];
    }
  }
  Strings notes;
  for (const auto& [cause, count] : counts) {
    notes.push_back(
        fmt::format("skipped {} of {}: {}", plural(count, "variant"), cause.first, cause.second));
  }
  return notes;
}

}  // namespace kjit::report
