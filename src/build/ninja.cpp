#include "build/ninja.hpp"

#include <fmt/format.h>

#include "build/ownership.hpp"
#include "util/glob.hpp"
#include "util/path.hpp"
#include "util/temporary.hpp"

namespace kjit::build {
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
    : directory_(out + "/ninja"), run_(temporary_name(kRunPrefix)) {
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
  collect_abandoned(directory_, kRunPrefix);
  collect_abandoned(directory_, kTemporaryFile);

  constexpr std::int64_t kNoise = 100'000'000;
  const std::string own = fmt::format("{}/{}/build.ninja", directory_, run_);
  const std::int64_t before = file_clock_ns();
  write_file(own, idle_text());
  const std::int64_t lag = before - stamp_of_entry(own).value_or(Stamp{}).changed_ns;
  clock_lag_ns_ = lag > kNoise ? lag : 0;
}

Command Ninja::write(const std::vector<exec::ProcessPool::Edge>& edges,
                     const std::map<std::string, Strings>& modules, unsigned jobs) {
  std::map<std::string, std::string> unwritten;
  for (const auto& [name, inputs] : edges) {
    unwritten[name] =
        fmt::format("build {}: step{}{}\n", name, inputs.empty() ? "" : " ", join(inputs, " "));
  }
  std::string top = fmt::format("{}builddir = {}\n", idle_text(), run_);
  for (const auto& [module, names] : modules) {
    std::string text;
    for (const auto& name : names) {
      text += std::exchange(unwritten[name], "");
    }
    const std::string file = fmt::format("{}/{}.ninja", run_, module);
    write_file(path::join(directory_, file),
               fmt::format("{}build {}: phony {}\n", text, module, join(names, " ")));
    top += fmt::format("subninja {}\n", file);
  }
  const std::string own = run_ + "/build.ninja";
  write_file(path::join(directory_, own), top);
  write_unless_foreign(path::parent(directory_), kNinjaFile, top);
  return {{program_, "-f", own, "-j", std::to_string(jobs), "-k", "0"}, directory_};
}

}  // namespace kjit::build
