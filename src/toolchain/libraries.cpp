#include "toolchain/libraries.hpp"

#include "base/glob.hpp"
#include "base/path.hpp"

namespace kjit {

Strings resolve_libraries(Flags& flags, const Toolchain& toolchain, const Roots& roots,
                          Disk& disk) {
  Strings directories;
  for (const auto& arg : flags.args) {
    if (arg.starts_with("-L")) {
      directories.push_back(arg.substr(2));
    }
  }
  append(directories, toolchain.library_dirs);
  const auto locate = [&](const std::string& library) -> std::pair<std::string, std::string> {
    const Strings names = library.starts_with(':')
                              ? Strings{library.substr(1)}
                              : Strings{"lib" + library + ".so", "lib" + library + ".a"};
    for (const auto& logical : directories) {
      const std::string real = roots.resolve(logical);
      for (const auto& name : names) {
        if (disk.is_file(path::join(real, name))) {
          return {logical, name};
        }
      }
      // A toolkit from pip has only the versioned names.
      const Strings versioned =
          has(toolchain.library_dirs, logical) ? glob(real, names[0] + ".[0-9]*", disk) : Strings{};
      if (!versioned.empty()) {
        return {logical, path::name(versioned[0])};
      }
    }
    return {};
  };
  Strings run_paths;
  for (auto& arg : flags.args) {
    const auto [logical, name] =
        arg.starts_with("-l") ? locate(arg.substr(2)) : std::pair<std::string, std::string>{};
    if (name.empty()) {
      continue;
    }
    flags.meanings.push_back(path::join(logical, name));
    if (contains(name, ".so.")) {
      arg = "-l:" + name;
    }
    const std::string& real = disk.real(roots.resolve(logical));
    if (contains(name, ".so") && !name.starts_with("libcudart.") && path::name(real) != "stubs") {
      add_once(run_paths, real);
    }
  }
  return run_paths;
}

}  // namespace kjit
