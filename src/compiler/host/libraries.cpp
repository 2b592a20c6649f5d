#include "compiler/host/libraries.hpp"

#include "util/glob.hpp"
#include "util/path.hpp"

namespace kjit::compiler {

Strings resolve_libraries(Flags& flags, const Toolchain& toolchain, PathMap& paths, Disk& disk) {
  Strings directories;
  const Arguments arguments = parse_arguments(Dialect::gnu, flags.args);
  for (const auto& argument : arguments) {
    if (argument.role == Role::library_directory) {
      directories.push_back(argument.value);
    }
  }
  append(directories, toolchain.library_dirs);
  const auto locate = [&](const std::string& library) -> std::pair<std::string, std::string> {
    const Strings names = library.starts_with(':')
                              ? Strings{library.substr(1)}
                              : Strings{"lib" + library + ".so", "lib" + library + ".a"};
    for (const auto& logical : directories) {
      const std::string real = paths.resolve(logical);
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
  flags.args.clear();
  for (const auto& argument : arguments) {
    append(flags.args, argument.words);
    std::string logical;
    std::string name;
    if (argument.role == Role::library) {
      std::tie(logical, name) = locate(argument.value);
    } else if (argument.role == Role::operand && contains(argument.words[0], ".so")) {
      logical = path::parent(argument.words[0]);
      name = paths.resolve(logical).empty() ? "" : path::name(argument.words[0]);
    }
    if (name.empty()) {
      continue;
    }
    const std::string file = path::join(logical, name);
    flags.machine_inputs.push_back(file);
    if (argument.role == Role::operand && paths.resolve(name).empty()) {
      // A library without a soname is looked for by the path that it was linked by.
      paths.items.push_back({name, paths.resolve(file)});
      flags.args.back() = name;
    } else if (argument.role == Role::library && contains(name, ".so.")) {
      flags.args.resize(flags.args.size() - argument.words.size());
      flags.args.push_back("-l:" + name);
    }
    const std::string& real = disk.real(paths.resolve(logical));
    if (contains(name, ".so") && !name.starts_with("libcudart.") && path::name(real) != "stubs") {
      add_once(run_paths, real);
    }
  }
  return run_paths;
}

}  // namespace kjit::compiler
