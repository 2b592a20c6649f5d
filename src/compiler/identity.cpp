#include "compiler/identity.hpp"

#include <fmt/format.h>

#include "compiler/arguments.hpp"
#include "compiler/wrapper.hpp"
#include "util/error.hpp"
#include "util/glob.hpp"
#include "util/path.hpp"

namespace kjit::compiler {

bool is_system_runtime(std::string_view library) {
  return is_one_of(
      library.substr(0, library.find(".so")),
      {"libc", "libm", "libdl", "libpthread", "librt", "libutil", "libgcc_s", "libstdc++"});
}

bool is_system_library_directory(const std::string& directory) {
  return is_one_of(directory, {"/lib", "/lib64", "/usr/lib", "/usr/lib64"}) ||
         (is_one_of(path::parent(directory), {"/lib", "/usr/lib"}) &&
          directory.ends_with("-linux-gnu"));
}

void Identity::add_file(const std::string& file) {
  if (const auto digest = disk_.digest(file)) {
    const auto [entry, is_new] = files_.try_emplace(path::name(disk_.real(file)), *digest);
    if (!is_new && entry->second != *digest) {
      entry->second = hash_value(std::pair(entry->second, *digest));
    }
  }
}

void Identity::add_program(const std::string& program) {
  const std::string file = program.empty() ? "" : find_program(program, environment_, disk_);
  if (file.empty() || has(seen_, disk_.real(file))) {
    return;
  }
  seen_.push_back(disk_.real(file));
  add_file(file);
  // Only a dynamically linked program lists its libraries on request; any other would run.
  const std::string head = try_read_file(file, 4096).value_or("");
  if (!head.starts_with("\177ELF") || !contains(head, "/ld-linux")) {
    return;
  }
  const std::string libraries =
      workspace_.ask({file}, {{"LD_TRACE_LOADED_OBJECTS", "1"}, {"LD_PRELOAD", ""}}).out;
  for (const auto line : lines(libraries)) {
    const auto found = line_after(line, " => ");
    if (found.starts_with('/') && !is_system_runtime(trim(line))) {
      add_file(std::string(found.substr(0, found.rfind(" ("))));
    }
  }
}

void Identity::add_planned(std::string_view plan) {
  for (const auto& command : planned_commands(plan)) {
    add_program(command[0]);
    for (std::size_t i = 1; i + 1 < command.size(); ++i) {
      if (command[i] == "-plugin") {
        add_file(command[i + 1]);
      }
    }
  }
  add_program(std::string(line_after(plan, "COLLECT_GCC=")));
  for (const auto line : lines(plan)) {
    for (const char* marker : {"Reading specs from ", "Configuration file: "}) {
      if (line.starts_with(marker)) {
        add_file(std::string(line_after(line, marker)));
      }
    }
  }
}

std::vector<Strings> planned_commands(std::string_view plan) {
  std::vector<Strings> commands;
  for (const auto line : lines(plan)) {
    if (line.starts_with(' ') && !trim(line).empty() && trim(line) != "(in-process)") {
      commands.push_back(split_words(line));
    }
  }
  return commands;
}

std::string output_of(const Strings& argv, Workspace& workspace) {
  Exit exit;
  try {
    exit = workspace.ask(argv);
  } catch (const Error& error) {
    throw Error(error.fault() == Fault::interrupted ? error.fault() : Fault::toolchain,
                error.what());
  }
  if (exit.status != 0) {
    throw Error(Fault::toolchain,
                fmt::format("{} is unusable: `{}` ended with status {}: {}", argv[0],
                            quote_words(argv), exit.status, first_error(exit.err + exit.out)));
  }
  return exit.out + exit.err;
}

void add_run_path(Toolchain& toolchain, const std::string& library, Disk& disk) {
  const std::string directory = path::parent(disk.real(library));
  if (library.starts_with('/') && disk.is_file(library) &&
      !is_system_library_directory(directory)) {
    add_once(toolchain.run_paths, directory);
  }
}

void probe_host(Toolchain& toolchain, const Environment& environment, Workspace& workspace,
                Disk& disk) {
  const auto ask = [&](const Strings& arguments) {
    return output_of(concat(toolchain.host, arguments), workspace);
  };
  const std::string plan =
      ask({"-###", "-shared", "-x", "c++", "/dev/null", "-x", "c", "/dev/null", "-o", "probe.so"});
  const auto commands = planned_commands(plan);
  if (commands.empty()) {
    throw Error(Fault::toolchain, fmt::format("{} is neither gcc nor clang", toolchain.host[0]),
                "set CXX to one");
  }
  toolchain.host_is_clang = contains(plan, "\"-cc1\"");
  Identity identity(toolchain.host_files, environment, workspace, disk);
  identity.add_program(toolchain.host[0]);
  identity.add_planned(plan);
  if (!has(commands.back(), "-lstdc++") && !has(commands.back(), "-lc++")) {
    toolchain.features.emplace_back(kHostIsForC);
  }
  if (!toolchain.host_is_clang) {
    identity.add_program(std::string(trim(ask({"-print-prog-name=ld"}))));
  }

  const std::string driver =
      toolchain.host_is_clang ? commands[0][0] : std::string(line_after(plan, "COLLECT_GCC="));
  if (const std::string& own = disk.real(toolchain.host[0]);
      own != disk.real(find_program(driver, environment, disk)) && path::name(own) != "amdllvm") {
    toolchain.features.emplace_back(kHostIsWrapped);
    workspace.write("unit.c", "");
    workspace.write("unit.cpp", "");
    toolchain.host_files["commands of the wrapper"] = digest_of_plan(
        plan + ask({"-###", "-c", "unit.c", "-o", "unit.o"}) +
            ask({"-###", "-c", "unit.cpp", "-o", "unit.o"}) + ask({"-###", "-E", "unit.cpp"}),
        workspace);
  }
  workspace.write("date.c", "__DATE__\n");
  const Strings date_probe = concat(toolchain.host, {"-E", "-x", "c", "date.c"});
  if (contains(workspace.ask(date_probe, {{"SOURCE_DATE_EPOCH", "0"}}).out, " 1970\"")) {
    toolchain.features.emplace_back(kFixesDates);
  }
  // gcc has cc1plus in PREFIX/lib*/gcc, and clang is its own compiler in PREFIX/bin.
  const std::string& compiler = commands[0][0];
  const auto below = std::min({compiler.find("/bin/"), compiler.find("/lib/gcc"),
                               compiler.find("/libexec/gcc"), compiler.find("/lib64/gcc")});
  if (below != std::string::npos && below > 0) {
    toolchain.paths.items.push_back({"cc", compiler.substr(0, below)});
  }
  add_run_path(toolchain, std::string(trim(ask({"-print-file-name=libstdc++.so"}))), disk);
}

}  // namespace kjit::compiler
