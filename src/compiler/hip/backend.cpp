#include "compiler/hip/backend.hpp"

#include <fmt/format.h>

#include "compiler/host/backend.hpp"
#include "compiler/macros.hpp"

namespace kjit::compiler {
namespace {

Strings offload_flags(const Archs& archs) {
  Strings flags;
  for (const auto& arch : archs) {
    flags.push_back("--offload-arch=" + arch.name);
  }
  return flags;
}

}  // namespace

Strings Hip::debug_flags(bool debug) const { return {debug ? "-g" : "-gline-tables-only"}; }

Strings Hip::command(const Toolchain& toolchain, const Unit& unit) const {
  Strings argv = concat(toolchain.driver, offload_flags(unit.archs));
  append(argv, {"-fPIC", "-Wno-unused-command-line-argument"});
  if (unit.relocatable) {
    argv.emplace_back("-fgpu-rdc");
  }
  append(argv, unit.flags);
  return concat(argv, {"-x", "hip"});
}

std::string Hip::flag_error(const Toolchain& toolchain, const Unit& unit,
                            Workspace& workspace) const {
  const Strings argv = without_macros(Dialect::gnu, command(toolchain, unit));
  workspace.write("unit.cu", "");
  const Exit exit = workspace.ask(concat(argv, {"-###", "-c", "unit.cu"}));
  // Older drivers exit with 0 under -### even after an error.
  return exit.status == 0 && !contains(exit.err, ": error: ") ? "" : first_error(exit.err);
}

std::string Hip::link(const Toolchain& toolchain, const Link& link, const Strings& objects,
                      Workspace& workspace) const {
  if (link.output == Output::device) {
    Strings argv{toolchain.device_linker, "-flavor", "gnu", "--no-undefined", "-shared"};
    append(argv,
           {"-plugin-opt=-amdgpu-internalize-symbols",
            "-plugin-opt=mcpu=" + link.archs[0].processor(), "-plugin-opt=O3", "-o", "linked"});
    const auto parts = split(link.archs[0].name, ":");
    Strings features;
    for (std::size_t i = 1; i < parts.size(); ++i) {
      features.push_back(
          fmt::format("{}{}", parts[i].back(), parts[i].substr(0, parts[i].size() - 1)));
    }
    if (!features.empty()) {
      argv.push_back("-plugin-opt=-mattr=" + join(features, ","));
    }
    workspace.run(concat(argv, objects));
    return workspace.read("linked");
  }
  Strings flags{"-Wno-unused-command-line-argument"};
  if (link.links_device_code) {
    append(flags, {"--hip-link", "-fgpu-rdc", "-O3", "-nogpulib"});
    if (!toolchain.include_dirs.empty()) {
      flags.emplace_back("--rocm-path=rocm");
    }
    append(flags, offload_flags(link.archs));
  }
  return host_link(toolchain, link, objects, flags, workspace);
}

}  // namespace kjit::compiler
