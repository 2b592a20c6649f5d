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

  /// Adds a program, given by path or by a name on PATH. A missing one is left out.
  void add_program(const std::string& program);
  void add_file(const std::string& file);
  /// Adds the programs, plugins and configuration files in the -### output of gcc or clang.
  void add_planned(std::string_view plan);

 private:
  std::map<std::string, Digest>& files_;
  const Environment& environment_;
  Workspace& workspace_;
  Disk& disk_;
  Strings seen_;
};

/// Whether a library is the C or C++ runtime. Those change with every security update without
/// changing what a compiler makes, so they are left out of its identity.
bool is_system_runtime(std::string_view library);
/// Whether every dynamic loader searches this directory by default.
bool is_system_library_directory(const std::string& directory);
/// The commands in the output of -###.
std::vector<Strings> planned_commands(std::string_view plan);

/// Both output streams of a program. Throws Fault::toolchain where it fails.
std::string output_of(const Strings& argv, Workspace& workspace);

/// Fills in the fields that describe `toolchain.host`, and adds the root "cc" to the path map.
void probe_host(Toolchain& toolchain, const Environment& environment, Workspace& workspace,
                Disk& disk);
/// Adds the directory of a library to the run paths, unless the loader looks there anyway.
void add_run_path(Toolchain& toolchain, const std::string& library, Disk& disk);

}  // namespace kjit::compiler
