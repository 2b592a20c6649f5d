#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/toolchain.hpp"
#include "compiler/workspace.hpp"
#include "util/disk.hpp"

// What the back ends share in finding out which programs a driver runs.

namespace kjit::compiler {

/// Collects the digests of programs and of the shared libraries that they load.
class Identity {
 public:
  Identity(std::map<std::string, Digest>& files, const Environment& environment,
           Workspace& workspace, Disk& disk)
      : files_(files), environment_(environment), workspace_(workspace), disk_(disk) {}

  /// A path, or a name on PATH. What does not exist is left out.
  void add_program(const std::string& program);
  void add_file(const std::string& file);
  /// All that a gcc or clang driver names in the output of -###.
  void add_driven(std::string_view plan);

 private:
  std::map<std::string, Digest>& files_;
  const Environment& environment_;
  Workspace& workspace_;
  Disk& disk_;
  Strings seen_;
};

/// The C and C++ libraries change with every security update, and not what a compiler makes.
bool is_system_runtime(std::string_view library);
/// Whether every loader looks there.
bool is_system_library_directory(const std::string& directory);
/// The commands in the output of -###.
std::vector<Strings> planned_commands(std::string_view plan);

/// Both output streams of a program. Throws Fault::toolchain where it fails.
std::string answer(const Strings& argv, Workspace& workspace);

/// Fills in all about `toolchain.host`, and adds the root "cc".
void probe_host(Toolchain& toolchain, const Environment& environment, Workspace& workspace,
                Disk& disk);
/// Adds the directory of a library to the run paths, unless the loader looks there anyway.
void add_run_path(Toolchain& toolchain, const std::string& library, Disk& disk);

}  // namespace kjit::compiler
