#include "compiler/host/choice.hpp"

#include <fmt/format.h>

#include <cstring>

#include "compiler/arguments.hpp"
#include "util/error.hpp"
#include "util/glob.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

/// The value of -ccbin in nvcc flags, which is how conda's activation names its compiler.
std::string ccbin_in(const std::string& flags) {
  const Strings words = split_words(
      replace_all(replace_all(flags, "--compiler-bindir", "-ccbin"), "-ccbin=", "-ccbin "));
  const auto option = std::ranges::find(words, "-ccbin");
  return option == words.end() || option + 1 == words.end() ? "" : option[1];
}

/// The header in which a toolkit says which compilers it supports.
std::string host_config_of(const Toolchain& cuda, Disk& disk) {
  // A distribution's toolkit has no directory of its own.
  for (const auto& directory : concat(cuda.include_dirs, {"/usr/include"})) {
    if (auto header = cuda.paths.resolve(directory) + "/crt/host_config.h"; disk.is_file(header)) {
      return header;
    }
  }
  return {};
}

/// Preprocesses host_config.h with a host compiler. Returns nothing if that cannot be started.
std::optional<Exit> read_host_config(const std::string& header, const std::string& host,
                                     Workspace& workspace) {
  try {
    return workspace.ask({host, "-E", "-D__CUDACC__", "-x", "c++", header, "-o", "/dev/null"});
  } catch (const Error& error) {
    if (error.fault() == Fault::interrupted) {
      throw;
    }
    return std::nullopt;
  }
}

Strings installed_host_compilers(const Environment& environment, Disk& disk) {
  const auto newest_first = [](Strings paths) {
    std::ranges::sort(paths, [](const std::string& one, const std::string& other) {
      return strverscmp(one.c_str(), other.c_str()) > 0;
    });
    return paths;
  };
  Strings directories = environment.paths("PATH");
  // Red Hat installs further gcc versions as toolsets, which are not on PATH.
  for (const auto& found : newest_first(glob("/opt/rh", "*toolset-*/root/usr/bin/g++", disk))) {
    directories.push_back(path::parent(found));
  }
  Strings compilers;
  for (const std::string name : {"g++", "clang++"}) {
    for (const auto& directory : directories) {
      append(compilers, glob(directory, name, disk));
      append(compilers, newest_first(glob(directory, name + "-[0-9]*", disk)));
    }
  }
  return compilers;
}

}  // namespace

std::pair<std::string, std::string> named_host_compiler(const Environment& environment) {
  for (const std::string variable :
       {"CXX", "NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN"}) {
    const std::string& setting = environment.get(variable);
    const std::string name = variable.ends_with("_FLAGS") ? ccbin_in(setting) : setting;
    if (name.starts_with("ccache ") || name.starts_with("sccache ")) {
      return {variable, std::string(line_after(name, " "))};
    }
    if (!name.empty()) {
      return {variable, name};
    }
  }
  return {};
}

std::string find_host_compiler(const std::string& nvcc, const Environment& environment,
                               Disk& disk) {
  if (const auto [variable, name] = named_host_compiler(environment); !name.empty()) {
    std::string found = find_program(
        disk.is_directory(name) && contains(name, "/") ? name + "/g++" : name, environment, disk);
    if (found.empty()) {
      throw Error(
          Fault::toolchain,
          fmt::format("{} names the host compiler '{}', which does not exist", variable, name));
    }
    return found;
  }
  // A conda toolkit comes with a compiler that it supports.
  const Strings own = glob(path::parent(nvcc), "*-conda-linux-gnu-c++", disk);
  for (const auto& name : own.empty() ? Strings{"g++", "c++", "clang++"} : own) {
    if (std::string found = find_program(name, environment, disk); !found.empty()) {
      return found;
    }
  }
  throw Error(Fault::toolchain, "no host compiler was found on PATH", "install g++, or set CXX");
}

std::string host_compiler_error(const Toolchain& cuda, const std::string& host,
                                Workspace& workspace, Disk& disk) {
  const std::string header = host_config_of(cuda, disk);
  const auto exit = disk.digest(header) ? read_host_config(header, host, workspace) : std::nullopt;
  const auto words = exit && exit->status != 0 ? line_after(exit->err, "-- unsupported") : "";
  if (words.empty()) {
    return {};
  }
  const auto cause = words.substr(0, words.find(" The nvcc flag"));
  return fmt::format("unsupported {}", cause.substr(0, cause.find_last_not_of("!. ") + 1));
}

std::string accepted_host_compiler(const Toolchain& cuda, const Environment& environment,
                                   Workspace& workspace, Disk& disk) {
  const std::string header = host_config_of(cuda, disk);
  for (const auto& compiler : installed_host_compilers(environment, disk)) {
    if (const auto exit = read_host_config(header, compiler, workspace);
        exit && exit->status == 0) {
      return compiler;
    }
  }
  return {};
}

}  // namespace kjit::compiler
