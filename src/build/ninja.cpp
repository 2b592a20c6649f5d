#include "build/ninja.hpp"

#include <fmt/format.h>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/temporary.hpp"
#include "build/order.hpp"
#include "build/ownership.hpp"

namespace kjit {
namespace {

constexpr std::string_view kRunPrefix = "run-";

}  // namespace

std::string Ninja::idle_text() {
  return "# Written by kjit, which runs ninja itself. Each subninja is a module that had work to "
         "do.\n"
         "rule step\n"
         "  command = exec \"$$KJIT_STEP_PROGRAM\" step $out\n";
}

Ninja::Ninja(const std::string& out, const Environment& environment)
    : directory_(out + "/ninja"),
      run_(temporary_name(kRunPrefix)),
      variables_(compiler_environment(environment)) {
  // Steps are kjit too. Their programs get an environment of their own.
  if (const auto preloaded = environment.all().find("LD_PRELOAD");
      preloaded != environment.all().end()) {
    variables_.insert(*preloaded);
  }
  Disk disk;
  program_ = find_program("ninja", Strings{path::parent(own_executable())}, disk);
  for (const char* name : {"ninja", "ninja-build"}) {
    if (program_.empty()) {
      program_ = find_program(name, environment, disk);
    }
  }
  if (program_.empty()) {
    throw Error(Fault::toolchain, "ninja is neither beside kjit nor on PATH", "install ninja");
  }
  variables_["KJIT_STEP_PROGRAM"] = own_executable();
  collect_abandoned(directory_, kRunPrefix);
  collect_abandoned(directory_, kTemporaryFile);
}

Command Ninja::prepare(const std::vector<Edge>& edges, unsigned jobs, bool keep_going,
                       const std::string& channel) {
  Strings touched;
  std::map<std::string, Strings> needs;
  std::string goals = "default";
  for (const auto& edge : edges) {
    modules_[edge.modules[0]] += fmt::format("build {}: step\n", edge.id);
    goals += " " + edge.id;
    for (const auto& module : edge.modules) {
      if (needs[module].empty()) {
        touched.push_back(module);
      }
      needs[module].push_back(edge.id);
    }
  }
  // Ninja starts edges of equal weight in the order in which it reads them.
  std::string top = fmt::format("{}builddir = {}\n", idle_text(), run_);
  for (const auto& module : touched) {
    const std::string file = fmt::format("{}/{}.ninja", run_, module);
    write_file(path::join(directory_, file), fmt::format("{}build {}: phony {}\n", modules_[module],
                                                         module, join(needs[module], " ")));
    top += fmt::format("subninja {}\n", file);
  }
  for (const auto& module : modules_) {
    if (!needs.contains(module.first)) {
      top += fmt::format("subninja {}/{}.ninja\n", run_, module.first);
    }
  }
  top += goals + "\n";
  const std::string own = run_ + "/build.ninja";
  constexpr std::int64_t kNoise = 100'000'000;
  const std::int64_t before = file_clock_ns();
  write_file(path::join(directory_, own), top);
  const std::int64_t lag =
      before - stamp_of_entry(path::join(directory_, own)).value_or(Stamp{}).changed_ns;
  clock_lag_ns_ = lag > kNoise ? lag : 0;
  write_unless_foreign(path::parent(directory_), kNinjaFile, top);

  Command command{{program_, "-f", own, "-j", std::to_string(jobs), "-k", keep_going ? "0" : "1"},
                  directory_,
                  variables_};
  command.environment[kChannelVariable] = channel;
  return command;
}

}  // namespace kjit
