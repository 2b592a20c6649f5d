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

bool any_mentions(const Strings& flags, std::string_view part) {
  return std::ranges::any_of(flags, [&](const auto& flag) { return contains(flag, part); });
}

class HostCompilation : public Compilation {
 public:
  HostCompilation(const Toolchain& toolchain, const Unit& unit, Workspace& workspace)
      : unit_(unit), workspace_(workspace), command_(host_command(toolchain, unit)) {
    append(command_, prefix_maps(toolchain));
    if (!toolchain.host_is_clang) {
      append(command_, {"-fno-canonical-system-headers", "-frandom-seed=" + unit.id.hex()});
    }
  }

  Strings preprocess(const std::vector<Strings>& variants) override {
    // Without -fpch-preprocess, gcc would pass over a precompiled header that the compile then
    // uses.
    workspace_.run(
        tracking(with({"-E", "-dD", "-fpch-preprocess",
                       main_file(unit_, variants, Markers::host, workspace_), "-o", "unit.ii"})));
    note_reads();
    return {workspace_.read("unit.ii")};
  }

  void translate(const std::vector<Strings>& variants) override {
    const Strings argv =
        with({"-c", main_file(unit_, variants, Markers::host, workspace_), "-o", "unit.o"});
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
  [[nodiscard]] Strings with(const Strings& arguments) const {
    Strings argv = command_;
    append(argv, arguments);
    return argv;
  }
  static Strings tracking(Strings argv) {
    append(argv, {"-Wp,-v", "-MD", "-MF", "unit.d"});
    return argv;
  }
  void note_reads() {
    append(workspace_.reads.files, parse_depfile(workspace_.read("unit.d")));
    tracked_ = true;
  }

  const Unit& unit_;
  Workspace& workspace_;
  Strings command_;
  bool tracked_ = false;
};

}  // namespace

Strings prefix_maps(const Toolchain& toolchain) {
  auto roots = toolchain.roots.items;
  // The last map that matches wins.
  std::ranges::sort(roots, {}, [](const Root& root) { return root.path.size(); });
  Strings maps;
  for (const auto& root : roots) {
    if (path::is_plain(root.path) && root.path != "/usr") {
      maps.push_back(fmt::format("-ffile-prefix-map={}/={}/", root.path, root.name));
    }
  }
  return maps;
}

Strings host_command(const Toolchain& toolchain, const Unit& unit) {
  Strings argv = toolchain.host;
  argv.emplace_back("-fPIC");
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
  append(argv, {"-x", unit.language == Language::c ? "c" : "c++"});
  return argv;
}

std::string host_objection(const Toolchain& toolchain, const Unit& unit, Workspace& workspace) {
  Strings argv = host_command(toolchain, unit);
  append(argv, {"-###", "-c", "/dev/null"});
  const Exit exit = workspace.ask(argv);
  return exit.status == 0 ? "" : first_error(exit.err);
}

std::unique_ptr<Compilation> start_host_compilation(const Toolchain& toolchain, const Unit& unit,
                                                    Workspace& workspace) {
  return std::make_unique<HostCompilation>(toolchain, unit, workspace);
}

std::string host_link(const Toolchain& toolchain, const Link& link, const Strings& objects,
                      const Strings& vendor_flags, Workspace& workspace) {
  Strings argv = toolchain.host;
  append(argv, {"-shared", "-Wl,--enable-new-dtags", "-o", "linked"});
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
  if (!any_mentions(link.flags, "-version-script")) {
    workspace.write("hide.map", kHideModuleSymbols);
    argv.emplace_back("-Wl,--version-script=hide.map");
  }
  // Only GNU ld tells where it looked in vain; the others would fill the log.
  const bool is_gnu =
      !any_mentions(link.flags, "-fuse-ld=") && !toolchain.host_files.contains("lld");
  argv.emplace_back(is_gnu ? "-Wl,--verbose" : "-Wl,--trace");
  Reads traced;
  take_linker_trace(workspace.run(argv).out, traced);
  // The driver's own temporary objects.
  std::erase_if(traced.files,
                [&](const auto& file) { return path::is_under(file, workspace.path("")); });
  append(workspace.reads.files, traced.files);
  append(workspace.reads.absent, traced.absent);

  LinkedLibrary library("linked", traced.files, toolchain, link, workspace);
  library.check_symbols();
  workspace.reads.shipped = library.own();
  // A run path serves only the library's direct needs.
  for (const auto& file : library.own_and_indirect()) {
    append(argv, {"-L" + path::parent(file), "-Wl,--no-as-needed", "-l:" + path::name(file)});
  }
  if (!library.own_and_indirect().empty()) {
    workspace.run(argv);
  }
  std::string bytes = workspace.read("linked");
  drop_unasked_run_paths(bytes, argv);
  return bytes;
}

}  // namespace kjit::compiler
