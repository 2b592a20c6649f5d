#include "toolchain/nvcc_run.hpp"

#include "base/glob.hpp"
#include "base/path.hpp"

namespace kjit {
namespace {

std::string depfile(std::size_t pass) { return "unit" + std::to_string(pass) + ".d"; }

bool writes_line_table(const Strings& command) {
  return path::name(command[0]) == "ptxas" &&
         (has(command, "--generate-line-info") || has(command, "-lineinfo"));
}

}  // namespace

void run_listed(Strings command, const Variables& variables, Workspace& workspace) {
  if (!writes_line_table(command)) {
    workspace.run(command, variables);
    return;
  }
  // ptxas records the time of each source that it finds. From another directory it finds none.
  for (std::size_t i = 0; i < command.size(); ++i) {
    if ((i > 0 && command[i - 1] == "-o") || stamp_of_entry(workspace.path(command[i]))) {
      command[i] = path::join("..", command[i]);
    }
  }
  workspace.write("lines/empty", "");
  workspace.run(command, variables, "lines");
}

void NvccRun::read_list() {
  Strings argv = argv_;
  argv.emplace_back("--dryrun");
  const Exit exit = workspace_.ask(argv);
  bool understood = exit.status == 0;
  Disk disk;
  for (const auto line : lines(exit.err)) {
    const auto text = line_after(line, "#$ ");
    const auto name = text.substr(0, text.find('='));
    if (!line.starts_with("#$ ")) {
      remarks_.append(line).append("\n");
    } else if (is_identifier(name)) {
      variables_[std::string(name)] = text.substr(std::min(name.size() + 1, text.size()));
    } else if (Strings words =
                   split_words(replace_all(text, "$CICC_PATH", variables_["CICC_PATH"]));
               !words.empty() && words[0] != "rm") {
      Strings directories;
      for (const auto directory : split(variables_["PATH"], ":")) {
        directories.push_back(workspace_.path(directory));
      }
      directories.push_back(workspace_.path(variables_["_HERE_"]));
      // A compiler finds its headers from the path that it was started by, so that stays as it is.
      if (!contains(words[0], "/")) {
        words[0] = find_program(words[0], directories, disk);
      }
      understood = understood && !words[0].empty() && !has(words, ">");
      commands_.push_back(std::move(words));
    }
  }
  if (!understood) {
    commands_.clear();
  }
}

Strings NvccRun::preprocess() {
  read_list();
  std::vector<Strings> programs;
  Strings outputs;
  for (Strings command : commands_) {
    if (!has(command, "-E") || command[command.size() - 2] != "-o") {
      continue;
    }
    outputs.push_back(command.back());
    append(command, {"-MD", "-MF", depfile(programs.size())});
    programs.push_back(std::move(command));
  }
  workspace_.run_together(programs, variables_);
  Strings passes;
  for (const auto& output : outputs) {
    append(workspace_.reads.files, parse_depfile(workspace_.read(depfile(passes.size()))));
    passes.push_back(workspace_.read(output));
  }
  preprocessed_ = !passes.empty();
  return passes;
}

void NvccRun::complete() {
  const unsigned threads = workspace_.threads;
  const bool is_wrapped = toolchain_.driver[0].starts_with('/') || workspace_.has_launcher();
  if (preprocessed_ && !is_wrapped) {
    workspace_.log += remarks_;
    std::erase_if(commands_, [](const Strings& command) { return has(command, "-E"); });
    // The list holds each architecture's cicc and then its ptxas, between cudafe++ and fatbinary.
    const auto stage = [](const Strings& command) {
      const std::string program = path::name(command[0]);
      return program == "cudafe++" ? 0 : program == "cicc" ? 1 : program == "ptxas" ? 2 : 3;
    };
    const bool is_usual = threads > 1 && stage(commands_[0]) == 0 &&
                          std::ranges::count(commands_, 0, stage) == 1 &&
                          std::ranges::none_of(commands_, writes_line_table);
    for (int side_by_side = 0; is_usual && side_by_side < 3; ++side_by_side) {
      std::vector<Strings> group;
      std::ranges::copy_if(commands_, std::back_inserter(group),
                           [&](const Strings& command) { return stage(command) == side_by_side; });
      workspace_.run_together(group, variables_);
    }
    for (const auto& command : commands_) {
      if (!is_usual || stage(command) == 3) {
        run_listed(command, variables_, workspace_);
      }
    }
    return;
  }
  Strings argv = argv_;
  if (preprocessed_) {
    // nvcc says it all again.
    workspace_.log.clear();
  } else {
    append(argv, {"-MD", "-MF", "unit.d"});
  }
  if (threads > 1 && !workspace_.has_launcher()) {
    argv.push_back("--threads=" + std::to_string(threads));
  }
  workspace_.run_launched(argv);
  if (!preprocessed_) {
    append(workspace_.reads.files, parse_nvcc_depfile(workspace_.read("unit.d")));
  }
}

Strings NvccRun::ptxas() {
  read_list();
  const auto found = std::ranges::find_if(
      commands_, [](const Strings& command) { return path::name(command[0]) == "ptxas"; });
  if (found == commands_.end()) {
    throw Error(Fault::failed,
                "nvcc would not run ptxas with these flags: " + first_error(remarks_));
  }
  return *found;
}

}  // namespace kjit
