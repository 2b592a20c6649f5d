// The summary in GitHub's Markdown. Names and logs stand in code spans and blocks, as plain text.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "report/overview.hpp"
#include "util/quantity.hpp"

namespace kjit::report {
namespace {

constexpr std::size_t kMostTableRows = 30;
constexpr std::size_t kMostFailures = 10;

/// A run of backticks that the text does not hold.
std::string fence_for(std::string_view text, std::size_t least) {
  std::size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');
}

/// At most `most` bytes of `text`, as valid UTF-8.
std::string excerpt(std::string_view text, std::size_t most) {
  const std::string cut = std::string(text.substr(0, most)) + (text.size() > most ? " ..." : "");
  return nlohmann::json::parse(aot::dump_json(cut)).get<std::string>();
}

std::string code_span(std::string_view text) {
  std::string line = excerpt(text, 300);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  const std::string fence = fence_for(line, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 || line.empty() ? " " : "", line);
}

std::string code_cell(std::string_view text) { return replace_all(code_span(text), "|", "\\|"); }

/// `body` under a heading, or nothing if `body` is empty.
std::string section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n### {}\n{}", title, body);
}

/// A table of at most kMostTableRows rows, or nothing if there are none.
std::string markdown_table(std::string_view head, Strings rows) {
  if (rows.empty()) {
    return {};
  }
  const std::size_t count = rows.size();
  rows.resize(std::min(count, kMostTableRows));
  return fmt::format(
      "\n{}\n{}\n{}", head, join(rows, "\n"),
      count > rows.size() ? fmt::format("\nAnd {} more.\n", count - rows.size()) : "");
}

std::string groups_table(std::string_view title, const std::vector<Overview::Group>& groups) {
  Strings rows;
  for (const auto& group : groups) {
    rows.push_back(fmt::format(
        "| {} | {} of {} | {} | {} | {} | {} |", code_cell(group.name), group.ready,
        group.artifacts, group.seconds ? format_duration(*group.seconds) : "-",
        format_size(group.bytes), group.registers > 0 ? std::to_string(group.registers) : "-",
        group.spilling_kernels));
  }
  return markdown_table(fmt::format("| {} | Ready | Compile time | Size | Most registers | "
                                    "Kernels that spill |\n|---|--:|--:|--:|--:|--:|",
                                    title),
                        rows);
}

std::string failures_text(const Overview& overview) {
  std::string text;
  std::size_t count = 0;
  for (const auto& item : overview.items) {
    const build::Row& row = item.row;
    if (row.state != build::State::failed || ++count > kMostFailures) {
      continue;
    }
    const std::string log = excerpt(item.log ? trim(overview.logs[*item.log]) : "", 4000);
    text += fmt::format(
        "\nBuilding {0} for {1}: "
        "{2}\n\n<details><summary>Log</summary>\n\n{3}\n{4}\n{3}\n\n</details>\n",
        code_span(row.artifact.name), code_span(arch_list(row.artifact)), code_span(row.reason),
        fence_for(log, 3), log);
  }
  if (count > kMostFailures) {
    text += fmt::format("\nAnd {} more.\n", count - kMostFailures);
  }
  return text;
}

std::string waiting_table(const Overview& overview) {
  Strings rows;
  for (const auto& item : overview.items) {
    const build::Row& row = item.row;
    if (row.state == build::State::stale || row.state == build::State::missing) {
      rows.push_back(fmt::format("| {} | {} | {} | {} |", code_cell(row.artifact.name),
                                 code_cell(arch_list(row.artifact)), to_string(row.state),
                                 code_cell(row.reason)));
    }
  }
  return markdown_table("| Artifact | Architectures | State | Reason |\n|---|---|---|---|", rows);
}

std::string spills_table(const Overview& overview) {
  std::multimap<std::uint64_t, std::string, std::greater<>> worst;
  for (const auto& item : overview.items) {
    for (const auto& kernel : item.row.artifact.contents.kernels) {
      if (kernel.spill_bytes > 0) {
        worst.emplace(kernel.spill_bytes,
                      fmt::format("| {} | {} | {} | {} | {} |", code_cell(item.row.artifact.name),
                                  code_cell(kernel.name), code_cell(kernel.arch), kernel.registers,
                                  kernel.spill_bytes));
      }
    }
  }
  const auto rows = std::views::values(worst);
  return markdown_table(
      "| Artifact | Kernel | Architecture | Registers | Spilled bytes |\n|---|---|---|--:|--:|",
      {rows.begin(), rows.end()});
}

}  // namespace

std::string format_markdown(const Overview& overview) {
  std::string text =
      fmt::format("## kjit: {}\n\n{} in {}.", overview.summary, format_size(overview.total.bytes),
                  plural(overview.total.artifacts, "artifact"));
  if (overview.total.seconds) {
    text += fmt::format(" Compile time: {}.", format_duration(*overview.total.seconds));
  }
  if (overview.reused > 0) {
    text += fmt::format(" The last build had no need to compile {}{}.", overview.reused,
                        overview.saved_seconds
                            ? ", which saved about " + format_duration(*overview.saved_seconds)
                            : "");
  }
  text += "\n" + section("Failures", failures_text(overview));
  text += section("Stale or missing", waiting_table(overview));
  text += section("Time and size", groups_table("Spec", overview.specs) +
                                       groups_table("Architectures", overview.archs));
  return text + section("Spills", spills_table(overview));
}

}  // namespace kjit::report
