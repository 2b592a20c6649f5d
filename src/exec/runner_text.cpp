// The steps that make a variant's sources: generators and Jinja2.
#include <fmt/format.h>

#include <filesystem>

#include "compiler/deps/observed_reads.hpp"
#include "compiler/real_paths.hpp"
#include "exec/runner.hpp"
#include "util/path.hpp"

namespace kjit::exec {
namespace {

constexpr const char* kRenderScript =
#include "render_jinja.inc"
    ;
/// The script's status where Jinja2 cannot be imported.
constexpr int kNoJinja = 3;

}  // namespace

void StepRunner::generate() {
  const std::string directory = workspace_.path("generated");
  make_directories(directory);
  cache::Tree tree;
  Strings linked;
  try {
    ++result_.work.generators;
    workspace_.run(step_.command, {}, "generated");
    for (const auto& file : std::filesystem::recursive_directory_iterator(directory)) {
      if (file.is_symlink() && !path::is_under(real_path(file.path()), real_path(directory))) {
        linked.push_back(path::join(path::parent(file.path().native()),
                                    std::filesystem::read_symlink(file).native()));
      }
      if (file.is_regular_file()) {
        tree.files[file.path().native().substr(directory.size() + 1)] = read_file(file.path());
      }
    }
  } catch (const Error& error) {
    return fail(0, {error.fault(), fmt::format("the generator failed: {}", error.what()), "",
                    error.code()});
  }
  compiler::Reads reads = compiler::reads_of_program(workspace_);
  append(reads.files, linked);
  recorder_.add_files(compiler::with_logical_paths(std::move(reads), step_.paths));
  if (!inputs_held(recorder_, {0})) {
    return;
  }
  Entry entry;
  entry.log = result_.warnings = workspace_.log;
  publish(0, std::move(entry), recorder_.deps(), wire::encode(tree.files));
}

void StepRunner::render() {
  std::string jobs;
  for (const auto& goal : step_.goals) {
    jobs.append(goal.arguments[0]).append(1, '\0').append(goal.arguments[1]).append(1, '\0');
  }
  workspace_.write("jobs", jobs);
  workspace_.write("render_jinja.py", kRenderScript);
  Exit exit{kNoJinja};
  for (auto python = step_.command.begin();
       exit.status == kNoJinja && python != step_.command.end(); ++python) {
    exit = workspace_.ask({*python, "render_jinja.py"});
  }
  if (exit.status != 0) {
    const std::string cause = exit.status == kNoJinja ? "it has no Jinja2"
                              : exit.timed_out        ? "it reached the time limit"
                                                      : compiler::first_error(exit.err);
    const std::string what = fmt::format("{} cannot render {}: {}", step_.command[0],
                                         step_.goals[0].arguments[0], cause);
    throw Error(Fault::toolchain, what, "run `pip install jinja2`, or pass --python");
  }
  ++result_.work.generators;
  for (std::size_t i = 0; i < step_.goals.size(); ++i) {
    const Strings& arguments = step_.goals[i].arguments;
    if (const auto error = try_read_file(workspace_.path(fmt::format("{}.error", i)))) {
      throw Error(Fault::usage, *error);
    }
    PathMap paths;
    const std::string root = paths.add("src", real_path(path::parent(arguments[0])));
    const Dependency known{Dependency::Is::content, path::join(root, path::name(arguments[0])),
                           Digest::from_hex(arguments[2]).value_or(Digest{})};
    compiler::Recorder recorder(paths, {known}, request_.too_new, start_ns_);
    compiler::Reads reads;
    const std::string looked_for = workspace_.read(fmt::format("{}.reads", i));
    for (const auto name : split(looked_for, {"\0", 1})) {
      (name[0] == '+' ? reads.files : reads.absent).push_back(path::join(root, name.substr(1)));
    }
    recorder.add_files(reads);
    if (inputs_held(recorder, {i})) {
      publish(i, {}, recorder.deps(), workspace_.read(fmt::format("{}.text", i)));
    }
  }
}

}  // namespace kjit::exec
