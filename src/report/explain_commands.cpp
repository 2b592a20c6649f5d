// A variant's compiles and link as one would type them: real paths, and none of what kjit adds to
// batch kernels or to make the bytes the same in every directory.
#include <fmt/format.h>

#include "base/path.hpp"
#include "report/explain.hpp"
#include "toolchain/argument_paths.hpp"
#include "toolchain/host.hpp"

namespace kjit {
namespace {

std::string file_from(const std::string& name, const std::string& text) {
  std::string mark = "EOF";
  while (contains(text, mark)) {
    mark += "_";
  }
  return fmt::format("cat > {} <<'{}'\n{}{}{}", quote_words({name}), mark, text,
                     text.ends_with('\n') ? "" : "\n", mark);
}

class ScriptWriter {
 public:
  ScriptWriter(const Toolchain& toolchain, Disk& disk) : toolchain_(toolchain), disk_(disk) {}

  Strings lines;

  /// The output directory has the generated files of the last build, which may not be today's.
  void provide_tree(Action& action) {
    if (!action.tree) {
      return;
    }
    Root& root = *std::ranges::find(action.roots.items, kGeneratedRoot, &Root::name);
    if (std::ranges::all_of(action.tree->files, [&](const auto& file) {
          return disk_.digest(path::join(root.path, file.first)) == hash(file.second);
        })) {
      return;
    }
    root.path = "./generated";
    for (const auto& [name, text] : action.tree->files) {
      const std::string file = path::join(root.path, name);
      add_once(lines, quote_words({"mkdir", "-p", path::parent(file)}));
      add_once(lines, file_from(file, text));
    }
  }

  /// `output` is empty for an object that is to be linked.
  void compile(const Action& action, std::string output) {
    const Unit& unit = action.unit;
    const bool is_host = unit.language == Language::c || unit.language == Language::cxx;
    const bool is_nvcc = !is_host && toolchain_.vendor == Vendor::cuda;
    const bool is_object = unit.product == Unit::Product::object;
    const std::string stem =
        fmt::format("{}_{}", objects_.size() + 1, path::plain_name(path::name(unit.sources[0])));
    if (output.empty()) {
      output = objects_.emplace_back(stem + (is_nvcc && !is_object ? ".cubin" : ".o"));
    }
    Strings argv = with_real_paths(
        unit.dialect,
        is_host ? host_command(toolchain_, unit)
                : backend_for(toolchain_.vendor, Engine::driver).command(toolchain_, unit),
        action.roots);
    std::string source = action.roots.resolve(unit.sources[0]);
    if (const std::string stub = stub_of(action); !stub.empty()) {
      source = stem + ".cu";
      lines.push_back(file_from(source, stub));
    }
    if (is_nvcc && unit.language == Language::gpu && !source.ends_with(".cu")) {
      append(argv, {"-x", "cu"});
    }
    if (!is_nvcc && !is_object) {
      append(argv, {"--cuda-device-only", "--no-gpu-bundle-output"});
    }
    append(argv, {!is_nvcc || is_object    ? "-c"
                  : unit.archs[0].is_ptx() ? "-ptx"
                                           : "-cubin",
                  source, "-o", output});
    lines.push_back(quote_words(argv));
  }

  void link(const Action& action, const std::string& output) {
    const Link& link = action.link;
    const bool is_cuda = toolchain_.vendor == Vendor::cuda;
    if (is_cuda && link.links_device_code) {
      Unit unit;
      unit.archs = link.archs;
      Strings argv = backend_for(Vendor::cuda, Engine::driver).command(toolchain_, unit);
      argv = with_real_paths(Dialect::nvcc, argv, action.roots);
      append(argv, objects_);
      append(argv, link.output == Output::device ? Strings{"-dlink", "-cubin", "-o", output}
                                                 : Strings{"-dlink", "-o", "device.o"});
      append(argv, library_dirs());
      lines.push_back(quote_words(argv));
      objects_.emplace_back("device.o");
    }
    if (link.output == Output::device) {
      if (!is_cuda) {
        Strings argv{
            toolchain_.device_linker, "-flavor", "gnu",
            "--no-undefined",         "-shared", "-plugin-opt=mcpu=" + link.archs[0].processor(),
            "-plugin-opt=O3",         "-o",      output};
        append(argv, objects_);
        lines.push_back(quote_words(argv));
      }
      return;
    }
    Strings argv = toolchain_.host;
    append(argv, {"-shared", "-o", output});
    append(argv, objects_);
    for (const auto& word : with_real_paths(Dialect::gnu, link.flags, action.roots)) {
      argv.push_back(contains(word, ".so") && !action.roots.resolve(word).empty()
                         ? action.roots.resolve(word)
                         : word);
    }
    append(argv, library_dirs());
    if (link.links_device_code && is_cuda) {
      argv.emplace_back("-lcudadevrt");
    } else if (link.links_device_code) {
      append(argv, {"--hip-link", "-fgpu-rdc", "-O3", "-nogpulib"});
      if (!toolchain_.include_dirs.empty()) {
        argv.push_back("--rocm-path=" + toolchain_.roots.resolve("rocm"));
      }
      for (const auto& arch : link.archs) {
        argv.push_back("--offload-arch=" + arch.name);
      }
    }
    Strings run_paths = link.run_paths;
    if (!toolchain_.runtime.empty()) {
      argv.push_back("-l:" + path::name(toolchain_.runtime));
      add_once(run_paths, path::parent(toolchain_.roots.resolve(toolchain_.runtime)));
    }
    for (const auto& directory : run_paths) {
      argv.push_back("-Wl,-rpath," + directory);
    }
    lines.push_back(quote_words(argv));
  }

  /// The object of embedded files names them by their logical paths.
  void link_roots(const Action& action) {
    for (const auto& root : action.roots.items) {
      if (root.name.starts_with("file")) {
        lines.push_back(quote_words({"ln", "-sf", root.path, root.name}));
      }
    }
  }

 private:
  [[nodiscard]] Strings library_dirs() const {
    Strings flags;
    for (const auto& directory : toolchain_.library_dirs) {
      flags.push_back("-L" + toolchain_.roots.resolve(directory));
    }
    return flags;
  }

  /// Empty where the one source can be compiled as it is.
  static std::string stub_of(const Action& action) {
    const Unit& unit = action.unit;
    const bool is_object = unit.product == Unit::Product::object;
    const Strings& kernels = unit.kernels.empty() ? action.goals[0].arguments : unit.kernels;
    if (kernels.empty() && unit.sources.size() == 1) {
      return {};
    }
    std::string text;
    for (const auto& source : unit.sources) {
      text += fmt::format("#include \"{}\"\n", action.roots.resolve(source));
    }
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const auto kernel = trim(kernels[i]);
      text += fmt::format("{} void* instance_{} = (void*)&{};\n",
                          is_object ? "__attribute__((used)) static" : "__device__", i,
                          kernel.substr(kernel.starts_with('&') ? 1 : 0));
    }
    return text;
  }

  const Toolchain& toolchain_;
  Disk& disk_;
  Strings objects_;
};

}  // namespace

Strings commands_by_hand(Project& project, const Variant& variant) {
  const std::string output = path::name(project.describe(variant).path);
  const std::string shows_them =
      "kjit build MANIFEST --force -v --only " + quote_words({variant.name});
  if (variant.engine == Engine::triton) {
    return {"# Triton compiles inside Python, so there is no command line. Its stages are shown by",
            "#   " + quote_words({"kjit", "inspect", variant.name, "--stage", "ttgir"})};
  }
  Variant driven = variant;
  driven.engine = Engine::driver;
  const Toolchain* toolchain = nullptr;
  try {
    toolchain = &project.toolchains.of(variant.vendor, Engine::driver).toolchain;
  } catch (const Error& error) {
    if (error.fault() != Fault::toolchain) {
      throw;
    }
    return {fmt::format("# {} is a library, and no compiler is installed to stand in for it.",
                        title_of(variant.vendor, variant.engine))};
  }
  Mode mode = project.request.mode;
  mode.no_unity = true;
  project.planner.stays_here = true;
  std::vector<Action> actions;
  const Resolution resolution = project.planner.resolve(driven, mode, [&](Action& action) {
    if (makes_text(action)) {
      return project.store.find(action.goals[0].key.digest(), {action.roots});
    }
    actions.push_back(action);
    return std::make_shared<const Stored>();
  });
  project.planner.stays_here = false;
  if (!resolution.wanted.empty()) {
    return {"# Its generator or Jinja2 template has to run first. This runs all, and shows it:",
            "#   " + shows_them};
  }

  ScriptWriter script(*toolchain, project.disk);
  if (variant.engine == Engine::rtc) {
    script.lines.push_back(fmt::format("# {} is a library. This is the nearest command line.",
                                       title_of(variant.vendor, variant.engine)));
  }
  for (auto& action : actions) {
    if (action.kind == Action::Kind::link) {
      script.link(action, output);
      continue;
    }
    script.provide_tree(action);
    if (action.tree != resolution.tree) {
      script.link_roots(action);
    }
    script.compile(action, action.unit.product == Unit::Product::device_code ? output : "");
  }
  return std::move(script.lines);
}

}  // namespace kjit
