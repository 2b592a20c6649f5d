#include "compiler/host/backend.hpp"

#include <fmt/format.h>

#include "compiler/host/linked_library.hpp"
#include "compiler/stub.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

/// nvcc before 13 exports what is in anonymous namespaces. Two libraries in one process would then
/// launch each other's kernels, since module ids are unique only within a link.
constexpr const char* kHideModuleSymbols =
    "{ local: *_GLOBAL__N__*; *_INTERNAL_*; __fatbinwrap_*; __cudaRegisterLinkedBinary_*; "
    "__hip_cuid_*; };\n";

class HostCompilation : public Compilation {
 public:
  HostCompilation(const Toolchain& toolchain, const Unit& unit, Workspace& workspace)
      : Compilation(toolchain, unit, workspace), command_(host_command(toolchain, unit)) {
    append(command_, prefix_maps(toolchain));
    if (!toolchain.host_is_clang) {
      append(command_, {"-fno-canonical-system-headers", "-frandom-seed=" + unit.id.hex()});
    }
  }

  Strings preprocess(const std::vector<Strings>& variants) override {
    // Without -fpch-preprocess, gcc would ignore a precompiled header that the compile then uses.
    const std::string file = main_file(unit_, variants, Markers::host, workspace_);
    workspace_.run(
        tracking(concat(command_, {"-E", "-dD", "-fpch-preprocess", file, "-o", "unit.ii"})));
    note_reads();
    return {workspace_.read("unit.ii")};
  }

  void translate(const std::vector<Strings>& variants) override {
    const std::string file = main_file(unit_, variants, Markers::host, workspace_);
    const Strings argv = concat(command_, {"-c", file, "-o", "unit.o"});
    // The compile repeats the preprocessor's warnings.
    workspace_.log.clear();
    workspace_.run_launched(tracked_ ? argv : tracking(argv));
    if (!tracked_) {
      note_reads();
    }
  }

  std::optional<Code> finish(std::size_t /*variant*/) override {
    return Code{workspace_.read("unit.o"), {}};
  }

 private:
  static Strings tracking(const Strings& argv) {
    return concat(argv, {"-Wp,-v", "-MD", "-MF", "unit.d"});
  }
  void note_reads() {
    append(workspace_.reads.files, parse_depfile(workspace_.read("unit.d")));
    tracked_ = true;
  }

  Strings command_;
  bool tracked_ = false;
};

}  // namespace

Strings prefix_maps(const Toolchain& toolchain) {
  auto paths = toolchain.paths.items;
  // The last map that matches wins.
  std::ranges::sort(paths, {}, [](const Root& root) { return root.path.size(); });
  Strings maps;
  for (const auto& root : paths) {
    if (path::is_plain(root.path) && root.path != "/usr") {
      maps.push_back(fmt::format("-ffile-prefix-map={}/={}/", root.path, root.name));
    }
  }
  return maps;
}

Strings host_command(const Toolchain& toolchain, const Unit& unit) {
  Strings argv = concat(toolchain.host, {"-fPIC"});
  // One list of flags serves a spec's C and C++ sources.
  append(argv, words_where(parse_arguments(Dialect::gnu, unit.flags), [&](const Argument& flag) {
           return flag.role != Role::standard ||
                  contains(flag.value, "++") == (unit.language == Language::cxx);
         }));
  for (const auto& directory : toolchain.include_dirs) {
    append(argv, {"-isystem", directory});
  }
  if (toolchain.vendor == Vendor::rocm) {
    argv.emplace_back("-D__HIP_PLATFORM_AMD__");
  }
  return concat(argv, {"-x", unit.language == Language::c ? "c" : "c++"});
}

std::string host_flag_error(const Toolchain& toolchain, const Unit& unit, Workspace& workspace) {
  const Exit exit =
      workspace.ask(concat(host_command(toolchain, unit), {"-###", "-c", "/dev/null"}));
  return exit.status == 0 ? "" : first_error(exit.err);
}

std::unique_ptr<Compilation> start_host_compilation(const Toolchain& toolchain, const Unit& unit,
                                                    Workspace& workspace) {
  return std::make_unique<HostCompilation>(toolchain, unit, workspace);
}

std::string host_link(const Toolchain& toolchain, const Link& link, const Strings& objects,
                      const Strings& vendor_flags, Workspace& workspace) {
  Strings argv = concat(toolchain.host, {"-shared", "-Wl,--enable-new-dtags", "-o", "linked"});
  append(argv, objects);
  append(argv, link.flags);
  append(argv, vendor_flags);
  for (const auto& directory : toolchain.library_dirs) {
    argv.push_back("-L" + directory);
  }
  if (!toolchain.runtime.empty()) {
    append(argv, {"-Wl,--push-state,--as-needed", "-l:" + path::name(toolchain.runtime),
                  "-Wl,--pop-state"});
  }
  if (has(toolchain.features, kHostIsForC)) {
    append(argv, toolchain.host_is_clang                ? Strings{"--driver-mode=g++"}
                 : has(link.flags, "-static-libstdc++") ? Strings{"-l:libstdc++.a", "-lm"}
                                                        : Strings{"-lstdc++", "-lm"});
  }
  argv.emplace_back("-Wl,-rpath,$ORIGIN/../../lib");
  for (const auto& directory : link.run_paths) {
    append(argv, {"-Xlinker", "-rpath", "-Xlinker", directory});
  }
  const std::string flags = join(link.flags, " ");
  if (!contains(flags, "-version-script")) {
    workspace.write("hide.map", kHideModuleSymbols);
    argv.emplace_back("-Wl,--version-script=hide.map");
  }
  // Only GNU ld tells where it looked in vain; the others would fill the log.
  const bool is_gnu = !contains(flags, "-fuse-ld=") && !toolchain.host_files.contains("lld");
  argv.emplace_back(is_gnu ? "-Wl,--verbose" : "-Wl,--trace");
  Reads traced;
  take_linker_trace(workspace.run(argv).out, traced);
  // The driver's temporary objects are no inputs.
  std::erase_if(traced.files,
                [&](const auto& file) { return path::is_under(file, workspace.path("")); });
  append(workspace.reads.files, traced.files);
  append(workspace.reads.absent, traced.absent);

  LinkedLibrary library("linked", traced.files, toolchain, link, workspace);
  library.check_symbols();
  workspace.reads.shipped = library.own();
  // A run path serves only direct dependencies, so link again with the indirect ones made direct.
  for (const auto& file : library.indirect()) {
    append(argv, {"-L" + path::parent(file), "-Wl,--no-as-needed", "-l:" + path::name(file)});
  }
  if (!library.indirect().empty()) {
    workspace.run(argv);
  }
  std::string bytes = workspace.read("linked");
  drop_unasked_run_paths(bytes, argv);
  return bytes;
}

}  // namespace kjit::compiler
