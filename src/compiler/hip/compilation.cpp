// A HIP unit. A batch makes one pass to unoptimised IR for all variants, and then runs the rest of
// the compiler on each one's slice.

#include "compiler/deps/fingerprint.hpp"
#include "compiler/hip/backend.hpp"
#include "compiler/hip/llvm_ir.hpp"
#include "compiler/host/backend.hpp"
#include "compiler/identity.hpp"
#include "compiler/macros.hpp"
#include "compiler/stub.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

/// A run of the compiler proper on HIP source, for the host or for one architecture.
bool is_pass(const Strings& command) {
  return has(command, "-cc1") && command.size() > 3 && command[command.size() - 2] == "hip";
}

bool is_device_pass(const Strings& command) {
  return is_pass(command) && has(command, "-fcuda-is-device");
}

/// A pass without its input, its output and what it is to make, and without `also` and its value.
Strings bare(const Strings& pass, std::initializer_list<std::string_view> also) {
  Strings result;
  for (std::size_t i = 0; i + 3 < pass.size(); ++i) {
    if (pass[i] == "-o" || is_one_of(pass[i], also)) {
      ++i;
    } else if (!pass[i].starts_with("-emit-") && !pass[i].starts_with("-flto") && pass[i] != "-S") {
      result.push_back(pass[i]);
    }
  }
  return result;
}

class HipCompilation : public Compilation {
 public:
  HipCompilation(const Hip& hip, const Toolchain& toolchain, const Unit& unit, Workspace& workspace)
      : Compilation(toolchain, unit, workspace), command_(hip.command(toolchain, unit)) {
    // hipcc hands its arguments to a shell.
    if (const Strings macros = macros_in(Dialect::gnu, command_);
        toolchain.driver[0] != toolchain.host[0] &&
        !std::ranges::all_of(macros, [](const std::string& macro) {
          return path::is_plain(replace_all(replace_all(macro.substr(1), "=", ""), "::", ""));
        })) {
      workspace.write("macros.h", macro_directives(macros));
      command_ = without_macros(Dialect::gnu, command_);
      command_.insert(command_.begin() + 1, {"-imacros", "macros.h"});
    }
    append(command_, prefix_maps(toolchain));
    command_.push_back(unit.product == Unit::Product::device_code ? "-fuse-cuid=none"
                                                                  : "-cuid=" + unit.id.hex());
    if (unit.product != Unit::Product::object) {
      append(command_, {"--cuda-device-only", "--no-gpu-bundle-output"});
    }
  }

  Strings preprocess(const std::vector<Strings>& variants) override {
    // For an object, the driver bundles the texts of all passes into one file.
    run_tracked({"-E", "-dD", file_for(variants), "-o", "unit.ii"});
    tracked_ = true;
    preprocessed_ = workspace_.read("unit.ii");
    return {preprocessed_};
  }

  void translate(const std::vector<Strings>& variants) override {
    variants_ = variants;
    const bool is_batch = !is_compiled_whole(variants) && unit_.stage != "preprocessed";
    Strings arguments = is_batch                        ? unoptimised_ir()
                        : unit_.stage == "preprocessed" ? Strings{"-E"}
                        : unit_.stage == "llir"         ? Strings{"-S", "-emit-llvm"}
                        : unit_.stage == "amdgcn"       ? Strings{"-S"}
                                                        : Strings{"-c"};
    append(arguments, {file_for(variants), "-o", is_batch ? "unit.ll" : "unit.o"});
    // The compile repeats the preprocessor's warnings.
    workspace_.log.clear();
    if (!tracked_) {
      run_tracked(arguments);
    } else if (workspace_.threads > 1) {
      run_in_steps(arguments);
    } else {
      workspace_.run_launched(concat(command_, arguments));
    }
    if (is_batch) {
      split_batch();
    }
  }

  std::optional<Code> finish(std::size_t variant) override {
    if (module_) {
      const auto& kept = kept_[variant];
      if (variants_.size() > 1 && !kept) {
        return std::nullopt;
      }
      workspace_.write("slice.ll",
                       kept ? module_->slice(*kept, symbols_[variant]) : module_->text());
      if (back_end_.empty()) {
        // Reuse the driver's device pass, with all that hipcc and the flags add, starting from IR.
        back_end_ = bare(planned({"-c", "unit.cu"})[0],
                         {"-mlink-builtin-bitcode", "-mlink-bitcode-file", "-include", "-imacros"});
        append(back_end_, {unit_.stage.empty()     ? "-emit-obj"
                           : unit_.stage == "llir" ? "-emit-llvm"
                                                   : "-S",
                           "-o", "slice.o", "-x", "ir", "slice.ll"});
      }
      workspace_.run(back_end_);
      if (!unit_.stage.empty()) {
        return Code{workspace_.read("slice.o")};
      }
      workspace_.run({toolchain_.device_linker, "-flavor", "gnu", "--no-undefined", "-shared",
                      "slice.o", "-o", "unit.o"});
    }
    Code code{workspace_.read("unit.o"), {}};
    if (!unit_.stage.empty() || unit_.product != Unit::Product::device_code) {
      return code;
    }
    code.bytes = linked_if_relocatable(std::move(code.bytes));
    code.kernels = binary::read_kernels(binary::parse_elf(code.bytes));
    const auto known = module_ ? symbols_[variant] : evident_symbols(code.kernels, variants_[0]);
    name_kernels(code.kernels, variants_[variant],
                 known ? *known : marked_symbols(IrModule(ir_of(variants_)), variants_, 0));
    return code;
  }

 private:
  static Strings unoptimised_ir() {
    return {"-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"};
  }

  std::string file_for(const std::vector<Strings>& variants) {
    const Markers markers = is_compiled_whole(variants) ? Markers::host : Markers::device;
    return main_file(unit_, variants, markers, workspace_);
  }

  /// Runs the front end again for these variants, only to see which symbols they give.
  std::string ir_of(const std::vector<Strings>& variants) {
    Strings argv = concat(command_, unoptimised_ir());
    append(argv, {write_stub(unit_, variants, Markers::device, workspace_), "-o", "other.ll"});
    std::string log = workspace_.log;
    workspace_.run(argv);
    workspace_.log = std::move(log);
    return workspace_.read("other.ll");
  }

  /// Works out which of the module's kernels and variables are whose.
  void split_batch() {
    const IrModule& module = module_.emplace(workspace_.read("unit.ll"));
    for (std::size_t i = 0; i < variants_.size(); ++i) {
      symbols_.push_back(marked_symbols(module, variants_, i));
    }
    kept_.resize(variants_.size());
    if (module.can_slice() && (variants_.size() == 1 || !raises_warnings(preprocessed_))) {
      kept_ = exports_alone({module.exports(), symbols_,
                             [&](const Strings& symbols) { return module.reach(symbols); },
                             preprocessed_, [&] { return IrModule(ir_of({})).exports(); }});
    }
  }

  /// Runs the compiler and records what it reads. -MD would list only one pass, whereas on stdout
  /// the lists of all passes follow one another.
  void run_tracked(const Strings& arguments) {
    Strings argv = concat(command_, arguments);
    for (const char* flag :
         {"-v", "-dependency-file", "-", "-MT", "kjit-reads", "-sys-header-deps"}) {
      append(argv, {"-Xclang", flag});
    }
    append(workspace_.reads.files, parse_depfile(workspace_.run(argv).out));
  }

  std::vector<Strings> planned(const Strings& arguments) {
    const Strings argv = concat(concat(command_, {"-###"}), arguments);
    auto commands = planned_commands(output_of(argv, workspace_));
    if (commands.empty() || !is_pass(commands[0])) {
      throw Error(Fault::failed, toolchain_.driver[0] + " does not show its commands");
    }
    return commands;
  }

  /// Runs the driver's commands directly, since the driver cannot run device passes in parallel.
  void run_in_steps(const Strings& arguments) {
    std::vector<Strings> device_passes;
    std::vector<Strings> others;
    for (auto& command : planned(arguments)) {
      if (const auto output = std::ranges::find(command, "-o"); output != command.end()) {
        make_directories(path::parent(workspace_.path(output[1])));
      }
      (is_device_pass(command) ? device_passes : others).push_back(std::move(command));
    }
    workspace_.run_together(device_passes);
    for (const auto& command : others) {
      workspace_.run(command);
    }
  }

  Strings command_;
  Strings back_end_;
  bool tracked_ = false;
  std::vector<Strings> variants_;
  std::string preprocessed_;
  // Set only for a batch. The vectors have an element for each variant.
  std::optional<IrModule> module_;
  std::vector<Strings> symbols_;
  std::vector<std::optional<Symbols>> kept_;
};

}  // namespace

std::unique_ptr<Compilation> Hip::start(const Toolchain& toolchain, const Unit& unit,
                                        Workspace& workspace) const {
  return std::make_unique<HipCompilation>(*this, toolchain, unit, workspace);
}

}  // namespace kjit::compiler
