#include "toolchain/workspace.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"

namespace kjit {

Workspace::Workspace(Settings settings)
    : settings_(std::move(settings)), scratch_(settings_.scratch_base) {
  settings_.environment["TMPDIR"] = scratch_.path();
}

void Workspace::link(const Roots& roots) {
  for (const auto& root : roots.items) {
    if (symlink(root.path.c_str(), path(root.name).c_str()) != 0 && errno != EEXIST) {
      throw os_error("create", path(root.name));
    }
  }
}

std::string Workspace::path(std::string_view name) const {
  return path::join(scratch_.path(), name);
}
void Workspace::write(std::string_view name, std::string_view text) const {
  write_file(path(name), text);
}
std::string Workspace::read(std::string_view name) const { return read_file(path(name)); }

Exit Workspace::ask(const Strings& argv, const Variables& extra, std::string_view subdirectory) {
  Command command{argv, path(subdirectory), extra};
  command.environment.insert(settings_.environment.begin(), settings_.environment.end());
  Exit exit = Process(command).wait(settings_.time_limit, settings_.lifeline);
  peak_bytes = std::max(peak_bytes, exit.peak_bytes);
  return exit;
}

Exit Workspace::run(const Strings& argv, std::string_view subdirectory) {
  commands.push_back(quote_words(argv));
  Exit exit = ask(argv, {}, subdirectory);
  take_search_paths(exit.err, reads);
  log += exit.err;
  if (exit.status == 0) {
    return exit;
  }
  const std::string program = path::name(argv[0]);
  timed_out = exit.timed_out;
  out_of_memory = !timed_out && ran_out_of_memory(exit.status, exit.err);
  if (timed_out) {
    throw Error(Fault::failed, fmt::format("{} was stopped at the time limit of {}", program,
                                           format_duration(settings_.time_limit)));
  }
  const std::string cause = first_error(exit.err.empty() ? exit.out : exit.err);
  throw Error(Fault::failed, cause.empty() ? fmt::format("{} ended with status {} and no message",
                                                         program, exit.status)
                                           : cause);
}

Exit Workspace::run_launched(Strings argv) {
  if (!settings_.launcher.empty()) {
    argv.insert(argv.begin(), settings_.launcher);
  }
  return run(argv);
}

}  // namespace kjit
