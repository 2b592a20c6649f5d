#include "dist/slurm/client.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "util/error.hpp"
#include "util/glob.hpp"
#include "util/log.hpp"
#include "util/quantity.hpp"

namespace kjit::dist {
namespace {

constexpr double kTimeLimit = 120;

/// Splits a line of sinfo or squeue at each '|', and keeps the empty fields.
Strings fields_of(std::string_view line) {
  Strings fields(1);
  for (const char c : line) {
    if (c == '|') {
      fields.emplace_back();
    } else {
      fields.back() += c;
    }
  }
  return fields;
}

/// The number after `marker` and any spaces and '='.
std::optional<std::uint64_t> setting_in(std::string_view text, std::string_view marker) {
  const auto words = split(line_after(text, marker), " =,");
  return words.empty() ? std::nullopt : parse_number(words[0]);
}

std::string slurm_program(const std::string& name, const Environment& environment) {
  Disk disk;
  std::string found = find_program(name, environment, disk);
  if (found.empty()) {
    throw Error(Fault::toolchain, fmt::format("--slurm needs {}, which is not on PATH", name),
                "run kjit on a login node of the cluster");
  }
  return found;
}

std::string own_user() { return fmt::format("--user={}", getuid()); }

/// The seconds of "MM:SS", "HH:MM:SS" or "D-HH:MM:SS", as sinfo writes a limit. 0 for "infinite".
double parse_slurm_time(std::string_view text) {
  const auto pieces = split(text, "-:");
  double seconds = 0;
  double unit = 1;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    seconds += unit * static_cast<double>(parse_number(pieces[pieces.size() - 1 - i]).value_or(0));
    unit *= i < 2 ? 60 : 24;
  }
  return seconds;
}

/// Takes the largest node and the longest time among the lines of sinfo that are about `wanted`.
void add_nodes(SlurmLimits& limits, std::string_view nodes, const std::string& wanted) {
  bool is_timeless = false;
  for (const auto line : lines(nodes)) {
    const Strings fields = fields_of(line);
    // Without a choice it is the default partition, which has a star.
    if (fields.size() != 5 || (wanted.empty() && !fields[0].ends_with('*'))) {
      continue;
    }
    limits.cpus = std::max(limits.cpus, static_cast<unsigned>(parse_number(fields[1]).value_or(0)));
    limits.memory = std::max(limits.memory, parse_number(fields[2]).value_or(0) * kMiB);
    limits.nodes += parse_number(fields[4]).value_or(0);
    const double seconds = parse_slurm_time(fields[3]);
    is_timeless = is_timeless || seconds == 0;
    limits.seconds = is_timeless ? 0 : std::max(limits.seconds, seconds);
  }
  limits.knows_memory = limits.memory != kMiB;
  limits.memory = limits.knows_memory ? limits.memory : 0;
}

}  // namespace

bool QueuedTask::is_over() const {
  return is_one_of(
      state, {"BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE", "FAILED",
              "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "SPECIAL_EXIT", "TIMEOUT"});
}

SlurmClient::SlurmClient(Strings options, const Environment& environment)
    : options_(std::move(options)), environment_(environment) {
  if (!options_.empty() && !options_[0].starts_with('-')) {
    throw Error(Fault::usage, fmt::format("--sbatch: '{}' is not an option", options_[0]),
                "write it like --sbatch=--constraint=fast");
  }
  for (const auto& word : options_) {
    const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    if (is_one_of(name, {"--array", "-a", "--wrap", "--wait", "-W", "--job-name", "-J",
                         "--test-only", "--chdir", "-D"})) {
      throw Error(Fault::usage,
                  fmt::format("--sbatch: kjit could not follow its jobs with {}", name),
                  "--workers limits how many tasks run at once, and --comment labels them");
    }
  }
}

std::string SlurmClient::option(std::string_view name, std::string_view letter,
                                const char* variable) const {
  std::string value = variable == nullptr ? "" : environment_.get(variable);
  for (std::size_t i = 0; i < options_.size(); ++i) {
    const std::string& word = options_[i];
    if (word == name || word == letter) {
      value = i + 1 < options_.size() ? options_[i + 1] : "";
    } else if (word.starts_with(std::string(name) + "=")) {
      value = word.substr(name.size() + 1);
    } else if (!letter.empty() && word.starts_with(letter)) {
      value = word.substr(letter.size());
    }
  }
  return value;
}

unsigned SlurmClient::chosen_cpus() const {
  return static_cast<unsigned>(parse_number(option("--cpus-per-task", "-c")).value_or(0));
}

Command SlurmClient::command(const std::string& program, const Strings& arguments) const {
  Command made{{slurm_program(program, environment_)}, "", environment_.all()};
  if (const auto cluster = option("--clusters", "-M", "SBATCH_CLUSTERS");
      !cluster.empty() && program != "sbatch") {
    made.argv.push_back("--clusters=" + cluster);
  }
  append(made.argv, arguments);
  // Defaults in a profile would hide jobs or change formats, and an enclosing job's share of a node
  // would pass for the tasks' own.
  std::erase_if(made.environment, [](const auto& variable) {
    return matches_any({"SQUEUE_*", "SINFO_*", "SCANCEL_*", "SBATCH_ARRAY_INX", "SBATCH_WAIT",
                        "SLURM_MEM_PER_*", "SLURM_CPUS_*", "SLURM_ARRAY_*"},
                       variable.first);
  });
  log::debug("$ {}", quote_words(made.argv));
  return made;
}

void SlurmClient::require_commands() const {
  for (const char* program : {"sbatch", "squeue", "scancel"}) {
    slurm_program(program, environment_);
  }
}

std::string SlurmClient::ask(const std::string& program, const Strings& arguments,
                             const Variables& variables) const {
  Command asking = command(program, arguments);
  for (const auto& [name, value] : variables) {
    asking.environment[name] = value;
  }
  const Exit exit = Process(asking).wait(kTimeLimit);
  if (exit.status != 0) {
    const auto cause =
        exit.timed_out ? "does not answer" : fmt::format("failed: {}", trim(exit.err));
    throw Error(Fault::failed, program + " " + cause);
  }
  return exit.out;
}

SlurmLimits SlurmClient::limits() const {
  SlurmLimits limits;
  const auto ask_if_possible = [&](const char* program, const Strings& arguments) {
    try {
      return ask(program, arguments);
    } catch (const Error& error) {
      if (error.fault() == Fault::interrupted) {
        throw;
      }
      log::debug("{}", error.what());
      return std::string();
    }
  };
  const std::string settings = ask_if_possible("scontrol", {"show", "config"});
  for (const char* name : {"MaxArraySize", "max_array_tasks"}) {
    limits.tasks =
        std::clamp<std::size_t>(setting_in(settings, name).value_or(limits.tasks), 1, limits.tasks);
  }
  const std::string partition = option("--partition", "-p", "SBATCH_PARTITION");
  Strings arguments{"--noheader", "--exact", "--format=%P|%c|%m|%l|%D"};
  if (!partition.empty()) {
    arguments.push_back("--partition=" + partition);
  }
  add_nodes(limits, ask_if_possible("sinfo", arguments), partition);
  return limits;
}

std::string SlurmClient::submit(const SlurmArray& array) const {
  // kjit resubmits by itself and counts the tries, so Slurm must not requeue.
  Strings arguments{"--parsable",   "--job-name=" + array.name,
                    "--export=ALL", "--no-requeue",
                    "--nodes=1",    "--ntasks=1"};
  if (array.tasks > 1) {
    arguments.push_back(fmt::format("--array=0-{}%{}", array.tasks - 1, array.at_once));
  }
  arguments.push_back(fmt::format("--output={}/{}.log", replace_all(array.directory, "%", "%%"),
                                  array.tasks > 1 ? "%a" : "0"));
  if (chosen_cpus() == 0) {
    arguments.push_back(fmt::format("--cpus-per-task={}", array.cpus));
  }
  if (array.memory > 0 && option("--mem", {}, "SBATCH_MEM_PER_NODE").empty() &&
      option("--mem-per-cpu", {}, "SBATCH_MEM_PER_CPU").empty() &&
      option("--mem-per-gpu", {}, "SBATCH_MEM_PER_GPU").empty()) {
    arguments.push_back(fmt::format("--mem={}M", array.memory / kMiB));
  }
  if (option("--time", "-t", "SBATCH_TIMELIMIT").empty()) {
    arguments.push_back(fmt::format("--time={:.0f}", std::ceil(array.seconds / 60)));
  }
  append(arguments, options_);
  if (Strings excluded = array.excluded_nodes; !excluded.empty()) {
    if (const auto own = option("--exclude", "-x"); !own.empty()) {
      excluded.push_back(own);
    }
    arguments.push_back("--exclude=" + join(excluded, ","));
  }
  arguments.push_back(array.script);
  const std::string answer = ask("sbatch", arguments, array.variables);
  // A site's wrapper may print lines of its own first.
  const auto said = lines(answer);
  return said.empty() ? "" : std::string(said.back().substr(0, said.back().find(';')));
}

std::map<std::string, Queue> SlurmClient::queue(const Strings& names) const {
  const std::string answer =
      ask("squeue", {"--noheader", "--all", "--array", "--states=all", own_user(),
                     "--name=" + join(names, ","), "--format=%j|%K|%i|%T|%N|%r"});
  std::map<std::string, Queue> queues;
  for (const auto line : lines(answer)) {
    if (const Strings fields = fields_of(line); fields.size() >= 6) {
      // The index of a job that is no array is "N/A".
      queues[fields[0]][parse_number(fields[1]).value_or(0)] = {fields[2], fields[3], fields[4],
                                                                fields[5]};
    }
  }
  return queues;
}

void SlurmClient::cancel(const std::string& name) const {
  constexpr double kLongestWait = 20;
  // Process::wait gives up after an interrupt, which is when this matters most.
  Process process(command("scancel", {own_user(), "--name=" + name}));
  const Stopwatch clock;
  while (process.read_output() && clock.seconds() < kLongestWait) {
    poll(nullptr, 0, 10);
  }
  process.stop(1);
  if (const Exit exit = process.wait(); exit.status != 0) {
    log::warning("jobs may still run; cancel them with `scancel --name={}`: {}", name,
                 trim(exit.err));
  }
}

}  // namespace kjit::dist
