#include "toolchain/hip.hpp"

#include <fmt/format.h>

#include "toolchain/host.hpp"
#include "toolchain/identity.hpp"
#include "toolchain/llvm_ir.hpp"
#include "toolchain/stub.hpp"

namespace kjit {
namespace {

Strings target_flags(const Archs& archs) {
  Strings flags;
  for (const auto& arch : archs) {
    flags.push_back("--offload-arch=" + arch.name);
  }
  return flags;
}

Strings full_command(const Hip& hip, const Toolchain& toolchain, const Unit& unit,
                     Workspace& workspace) {
  Strings argv = hip.command(toolchain, unit);
  const Strings macros = macro_arguments(unit, toolchain.driver[0] != toolchain.host[0], workspace);
  argv.insert(argv.begin() + 1, macros.begin(), macros.end());
  append(argv, prefix_maps(toolchain));
  argv.push_back(unit.product == Unit::Product::device_code ? "-fuse-cuid=none"
                                                            : "-cuid=" + unit.id.hex());
  if (unit.product != Unit::Product::object) {
    append(argv, {"--cuda-device-only", "--no-gpu-bundle-output"});
  }
  return argv;
}

/// -MD would list one pass only. Sent to stdout, the lists of all passes follow one another.
void run_tracked(Strings argv, Workspace& workspace) {
  for (const char* flag :
       {"-v", "-dependency-file", "-", "-MT", "kjit-reads", "-sys-header-deps"}) {
    append(argv, {"-Xclang", flag});
  }
  append(workspace.reads.files, parse_depfile(workspace.run(argv).out));
}

/// One pass to unoptimised IR for all variants, then the rest of the compiler on each one's slice.
class HipBatch : public Batch {
 public:
  HipBatch(const Hip& hip, const Toolchain& toolchain, const Unit& unit, Workspace& workspace)
      : toolchain_(toolchain),
        unit_(unit),
        workspace_(workspace),
        command_(full_command(hip, toolchain, unit, workspace)) {}

  void translate(const std::vector<Strings>& variants) override {
    variants_ = variants;
    Strings argv = command_;
    if (variants[0].empty()) {
      append(argv, {"-c", main_file(unit_, workspace_), "-o", "slice.hsaco"});
      run_tracked(argv, workspace_);
      return;
    }
    append(argv, {"-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes",
                  write_stub(unit_, variants, workspace_), "-o", "unit.ll"});
    run_tracked(argv, workspace_);
    module_.emplace(workspace_.read("unit.ll"));
  }

  std::optional<DeviceCode> finish(std::size_t variant) override {
    Strings symbols;
    if (module_) {
      if (variants_.size() > 1 && !module_->can_slice()) {
        return std::nullopt;
      }
      for (const auto marker : markers_of(variants_, variant)) {
        symbols.push_back(module_->marked_symbol(marker));
      }
      workspace_.write("slice.ll",
                       module_->can_slice() ? module_->slice(symbols) : module_->text());
      if (back_end_.empty()) {
        back_end_ = back_end_command();
      }
      workspace_.run(back_end_);
      workspace_.run({toolchain_.device_linker, "-flavor", "gnu", "--no-undefined", "-shared",
                      "slice.o", "-o", "slice.hsaco"});
    }
    DeviceCode code{workspace_.read("slice.hsaco"), {}};
    code.kernels = read_kernels(parse_elf(code.bytes));
    name_kernels(code.kernels, variants_[variant], symbols);
    return code;
  }

 private:
  /// The driver's own device compile, with all that hipcc and the flags add, but starting from IR.
  Strings back_end_command() {
    Strings argv = command_;
    append(argv, {"-###", "-c", "unit.cu"});
    const auto commands = planned_commands(answer(argv, workspace_));
    if (commands.empty()) {
      throw Error(Fault::failed, toolchain_.driver[0] + " does not show its commands");
    }
    Strings result;
    for (std::size_t i = 0; i < commands[0].size(); ++i) {
      const std::string& word = commands[0][i];
      if (is_one_of(word,
                    {"-mlink-builtin-bitcode", "-mlink-bitcode-file", "-o", "-x", "-include"})) {
        ++i;
      } else if (word != "unit.cu" && !word.starts_with("-emit-") && !word.starts_with("-flto")) {
        result.push_back(word);
      } else if (result.back() == "-main-file-name") {
        result.push_back(word);
      }
    }
    append(result, {"-emit-obj", "-o", "slice.o", "-x", "ir", "slice.ll"});
    return result;
  }

  const Toolchain& toolchain_;
  const Unit& unit_;
  Workspace& workspace_;
  Strings command_;
  Strings back_end_;
  std::vector<Strings> variants_;
  std::optional<IrModule> module_;
};

}  // namespace

Strings Hip::debug_flags(bool debug) const { return {debug ? "-g" : "-gline-tables-only"}; }

Strings Hip::command(const Toolchain& toolchain, const Unit& unit) const {
  Strings argv = toolchain.driver;
  append(argv, target_flags(unit.archs));
  append(argv, {"-fPIC", "-Wno-unused-command-line-argument"});
  if (unit.relocatable) {
    argv.emplace_back("-fgpu-rdc");
  }
  append(argv, unit.flags);
  append(argv, {"-x", "hip"});
  return argv;
}

std::string Hip::objection(const Toolchain& toolchain, const Unit& unit,
                           Workspace& workspace) const {
  Strings argv = command(toolchain, unit);
  workspace.write("unit.cu", "");
  append(argv, {"-###", "-c", "unit.cu"});
  const Exit exit = workspace.ask(argv);
  // Older drivers exit 0 under -### whatever they think.
  return exit.status == 0 && !contains(exit.err, ": error: ") ? "" : first_error(exit.err);
}

std::string Hip::compile(const Toolchain& toolchain, const Unit& unit, Workspace& workspace) const {
  Strings argv = full_command(*this, toolchain, unit, workspace);
  append(argv, {"-c", main_file(unit, workspace), "-o", "unit.o"});
  run_tracked(argv, workspace);
  return workspace.read("unit.o");
}

std::unique_ptr<Batch> Hip::batch(const Toolchain& toolchain, const Unit& unit,
                                  Workspace& workspace) const {
  return std::make_unique<HipBatch>(*this, toolchain, unit, workspace);
}

std::string Hip::link(const Toolchain& toolchain, const Link& link, const Strings& objects,
                      Workspace& workspace) const {
  if (link.output == Output::device) {
    Strings argv{toolchain.device_linker,
                 "-flavor",
                 "gnu",
                 "--no-undefined",
                 "-shared",
                 "-plugin-opt=-amdgpu-internalize-symbols",
                 "-plugin-opt=mcpu=" + link.archs[0].processor(),
                 "-plugin-opt=O3",
                 "-o",
                 "linked"};
    const auto parts = split(link.archs[0].name, ":");
    Strings features;
    for (std::size_t i = 1; i < parts.size(); ++i) {
      features.push_back(
          fmt::format("{}{}", parts[i].back(), parts[i].substr(0, parts[i].size() - 1)));
    }
    if (!features.empty()) {
      argv.push_back("-plugin-opt=-mattr=" + join(features, ","));
    }
    append(argv, objects);
    workspace.run(argv);
    return workspace.read("linked");
  }
  Strings flags{"-Wno-unused-command-line-argument"};
  if (link.links_device_code) {
    append(flags, {"--hip-link", "-fgpu-rdc", "-O3", "-nogpulib"});
    if (!toolchain.include_dirs.empty()) {
      flags.emplace_back("--rocm-path=rocm");
    }
    append(flags, target_flags(link.archs));
  }
  return host_link(toolchain, link, objects, flags, workspace);
}

}  // namespace kjit
