#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/quantity.hpp"
#include "report/resource_diff.hpp"
#include "subjects.hpp"

namespace kjit {
namespace {

struct InspectFlags : SubjectFlags {
  std::string stage;
  std::string threads;
  std::string dynamic_shared;
  bool diff = false;
  bool check = false;
  Strings fail_on;
};

KernelCosts costs_of(Subjects& subjects, const std::vector<Subject>& selected,
                     const InspectFlags& flags) {
  const auto threads = flags.threads.empty() ? 0 : parse_count(flags.threads, "--threads");
  if (!flags.threads.empty() && (threads == 0 || threads > 1024)) {
    throw Error(Fault::usage, "--threads must be from 1 to 1024");
  }
  const auto dynamic_shared =
      flags.dynamic_shared.empty() ? 0 : parse_size(flags.dynamic_shared, "--dynamic-shared");
  KernelCosts costs;
  for (const auto& subject : selected) {
    for (auto& figures : subjects.figures_of(subject, subjects.bytes_of(subject))) {
      if (flags.wants(figures.kernel)) {
        costs.push_back(cost_of(subject.artifact.name, subject.file, std::move(figures), threads,
                                dynamic_shared));
      }
    }
  }
  return costs;
}

int show_diff(Subjects& subjects, const InspectFlags& flags, bool json) {
  if (flags.targets.size() != 2 || !flags.stage.empty()) {
    throw Error(Fault::usage, "--diff takes two directories or files, OLD and NEW, and no --stage");
  }
  const Tolerances tolerances = parse_tolerances(flags.fail_on);
  auto before = subjects.select({flags.targets[0]});
  const auto after = subjects.select({flags.targets[1]});
  Disk disk;
  if (disk.is_file(flags.targets[0]) && after.size() == 1) {
    before[0].artifact.name = after[0].artifact.name;
  }
  const CostDiff diff =
      diff_costs(costs_of(subjects, before, flags), costs_of(subjects, after, flags), tolerances);
  print_result(json ? format_diff_json(diff) : format_diff_table(diff));
  if (diff.compared == 0) {
    log::warning("{} and {} have no kernel in common", flags.targets[0], flags.targets[1]);
  }
  return (flags.check || !flags.fail_on.empty()) && diff.regressions() > 0 ? 1 : 0;
}

/// Where several are selected, those that lack the stage are passed over.
int show_stage(Subjects& subjects, const InspectFlags& flags, bool json) {
  const Strings stages{"source", "preprocessed", "ttir", "ttgir", "llir", "ptx", "sass", "amdgcn"};
  const std::string stage = lower(flags.stage);
  if (!has(stages, stage)) {
    throw Error(Fault::usage, fmt::format("there is no stage '{}'", flags.stage),
                "choose from " + join(stages, ", "));
  }
  if (!flags.kernels.empty()) {
    throw Error(Fault::usage, "--stage prints whole files, so it takes no --kernel");
  }
  std::vector<std::pair<std::string, StageText>> texts;
  std::optional<Error> refusal;
  for (const auto& subject : subjects.select(flags.targets)) {
    try {
      for (auto& text : subjects.stage_of(subject, stage)) {
        const auto is_same = [&](const auto& other) {
          return other.second.label == text.label && other.second.text == text.text;
        };
        if (stage != "source" || std::ranges::none_of(texts, is_same)) {
          texts.emplace_back(subject.artifact.name, std::move(text));
        }
      }
    } catch (const Error& error) {
      if (error.fault() != Fault::usage) {
        throw;
      }
      log::debug("{}", error.what());
      refusal = error;
    }
  }
  if (texts.empty()) {
    throw refusal.value_or(
        Error(Fault::failed,
              fmt::format("there is no {} in {}", stage,
                          flags.targets.empty() ? "the build" : join(flags.targets, ", "))));
  }
  Strings parts;
  for (const auto& [name, part] : texts) {
    if (json) {
      nlohmann::ordered_json row;
      row["artifact"] = name;
      row["label"] = part.label;
      row["text"] = part.text;
      parts.push_back(dump_json(row));
    } else {
      parts.push_back(texts.size() == 1
                          ? part.text
                          : fmt::format("==> {}: {} <==\n{}", name, part.label, part.text));
    }
  }
  print_result(
      json ? fmt::format("{{\n  \"version\": 1,\n  \"stage\": \"{}\",\n  \"texts\": {}\n}}\n",
                         stage, format_json_lines(parts))
           : join(parts, "\n"));
  return 0;
}

int inspect_command(const CommonOptions& common, const InspectFlags& flags,
                    Environment& environment) {
  if (!flags.diff && (flags.check || !flags.fail_on.empty())) {
    throw Error(Fault::usage, "--check and --fail-on need --diff OLD NEW");
  }
  Subjects subjects = flags.open(common, environment);
  Progress progress;
  progress.doing(flags.stage.empty() ? "reading the binaries" : "making the stage " + flags.stage);
  if (flags.diff) {
    return show_diff(subjects, flags, common.json);
  }
  if (!flags.stage.empty()) {
    return show_stage(subjects, flags, common.json);
  }
  const auto selected = subjects.select(flags.targets);
  const KernelCosts costs = costs_of(subjects, selected, flags);
  print_result(common.json     ? format_costs_json(costs)
               : costs.empty() ? ""
                               : format_costs_table(costs));
  if (costs.empty()) {
    throw Error(Fault::failed, fmt::format("there is no kernel with machine code in {}{}",
                                           selected.size() == 1 ? selected[0].file
                                                                : plural(selected.size(), "file"),
                                           flags.kernels.empty() && common.archs.empty()
                                               ? ""
                                               : " that --kernel and --arch select"));
  }
  return 0;
}

Subcommand describe_inspect() {
  const auto flags = std::make_shared<InspectFlags>();
  Options options = flags->options();
  append(options,
         {{"--stage", "STAGE", "Print source, preprocessed, ttir, ttgir, llir, ptx, sass or amdgcn",
           &flags->stage},
          {"--threads", "N", "The block size for the occupancy", &flags->threads},
          {"--dynamic-shared", "SIZE", "Dynamic shared memory for the occupancy",
           &flags->dynamic_shared},
          {"--diff", "", "Compare two directories or files, OLD and NEW", &flags->diff},
          {"--check", "", "With --diff: exit 1 on a regression", &flags->check},
          {"--fail-on", "LIST", "As --check, for these figures: registers=4,code_bytes=10%",
           &flags->fail_on}});
  return {
      "inspect",
      "Show what kernels cost, or a stage of their compile",
      {"kjit inspect gemm", "kjit inspect libfoo.so --arch sm_90a --json",
       "kjit inspect gemm_4096x2048 --stage ptx", "kjit inspect --diff old/aot new/aot --check"},
      options,
      [flags](const CommonOptions& common, Environment& environment) {
        return inspect_command(common, *flags, environment);
      }};
}

const Registration inspect_registration(50, describe_inspect);

}  // namespace
}  // namespace kjit
