// Device code from nvcc: one pass to PTX for all variants, then ptxas on each one's slice.
#include <fmt/format.h>

#include "binary/figures.hpp"
#include "toolchain/nvcc.hpp"
#include "toolchain/nvcc_run.hpp"
#include "toolchain/ptx.hpp"
#include "toolchain/stub.hpp"

namespace kjit {
namespace {

/// Of the warning that one dynamic shared array is declared with two alignments. nvcc then keeps
/// the first, which is wrong for the other variants.
constexpr std::string_view kAlignmentWarning = "1886";

/// Takes the report of ptxas -v out of `log`, unless the user asked for it. It has the spills that
/// an older cubin does not mark.
std::vector<Kernel> with_spills(std::vector<Figures> all, std::string& log, bool keep) {
  std::string rest;
  std::string_view function;
  for (const auto line : lines(log)) {
    if (contains(line, "Function properties for ")) {
      function = line_after(line, "Function properties for ");
    }
    const bool has_spills = contains(line, " bytes spill stores");
    for (auto& figures : all) {
      if (has_spills && !figures.spills_exact && figures.kernel.symbol == function) {
        const auto words = split(line_after(line, "stack frame,"), " ");
        figures.kernel.spill_bytes = words.empty() ? 0 : parse_number(words[0]).value_or(0);
      }
    }
    // Remarks with a number, such as those on serialised wgmma, are printed without -v too.
    if (keep || !(has_spills || (line.starts_with("ptxas info") && !contains(line, "(C")))) {
      rest.append(line).append("\n");
    }
  }
  log = std::move(rest);
  std::vector<Kernel> kernels;
  std::ranges::transform(all, std::back_inserter(kernels), &Figures::kernel);
  return kernels;
}

class DeviceCompilation : public Compilation {
 public:
  DeviceCompilation(const Nvcc& nvcc, const Toolchain& toolchain, const Unit& unit,
                    Workspace& workspace)
      : toolchain_(toolchain),
        unit_(unit),
        workspace_(workspace),
        command_(nvcc.full_command(toolchain, unit, workspace)) {}

  Strings preprocess(const std::vector<Strings>& variants) override {
    prepare(variants);
    Strings passes = run_->preprocess();
    tracked_ = !passes.empty();
    return passes;
  }

  void translate(const std::vector<Strings>& variants) override {
    const bool shared = variants.size() > 1;
    if (unit_.language == Language::ptx) {
      variants_ = variants;
      module_.emplace(workspace_.read(unit_.sources[0]));
      return;
    }
    if (unit_.stage == "preprocessed") {
      preprocessed_ = join(preprocess(variants), "");
      if (preprocessed_.empty()) {
        throw Error(Fault::failed, "nvcc does not show how it preprocesses with these flags");
      }
      return;
    }
    // The reads must come the same way whichever variants are left, or their record would differ.
    if (tracked_ && variants != variants_) {
      preprocess(variants);
    }
    prepare(variants);
    run_->complete();
    module_.emplace(workspace_.read("unit.ptx"));
    for (std::size_t i = 0; i < variants.size(); ++i) {
      Strings& symbols = symbols_.emplace_back();
      for (const auto marker : markers_of(variants, i)) {
        symbols.push_back(module_->marked_symbol(marker));
      }
      if (!symbols.empty() && module_->can_slice()) {
        slices_.push_back(module_->slice(symbols));
      }
    }
    for (const auto& slice : slices_) {
      for (const auto& name : slice.local_statics) {
        ++static_users_[name];
      }
    }
    alignment_in_doubt_ = shared && is_alignment_in_doubt();
  }

  std::optional<Code> finish(std::size_t variant) override {
    if (variants_.size() > 1 && !stands_alone(variant)) {
      return std::nullopt;
    }
    if (!module_) {
      return Code{preprocessed_};
    }
    const std::string& ptx = slices_.empty() ? module_->text() : slices_[variant].text;
    if (!unit_.stage.empty()) {
      return Code{ptx};
    }
    Code code;
    if (unit_.archs[0].is_ptx()) {
      code.bytes = ptx;
      for (const auto& symbol : ptx_entries(ptx)) {
        code.kernels.push_back({demangle(symbol), symbol});
      }
    } else {
      code = assemble(ptx);
    }
    if (!variants_[variant].empty()) {
      name_kernels(code.kernels, variants_[variant], symbols_[variant]);
    }
    return code;
  }

 private:
  [[nodiscard]] bool stands_alone(std::size_t variant) const {
    if (slices_.empty()) {
      return false;
    }
    const auto& slice = slices_[variant];
    return !slice.has_function_body &&
           !(alignment_in_doubt_ && contains(slice.text, ".extern .shared")) &&
           std::ranges::all_of(slice.local_statics,
                               [&](const auto& name) { return static_users_.at(name) == 1; });
  }

  /// Whether variants could have given one dynamic shared array different alignments without an
  /// error: the warning was silenced, or the array is declared both with and without one.
  [[nodiscard]] bool is_alignment_in_doubt() const {
    const Strings arrays = module_->dynamic_shared_arrays();
    if (arrays.empty()) {
      return false;
    }
    if (!has(toolchain_.features, "--diag-error") ||
        contains(join(unit_.flags, " "), kAlignmentWarning)) {
      return true;
    }
    std::map<std::string, std::set<bool>> aligned;
    for (const auto& file : workspace_.reads.files) {
      const std::string text = try_read_file(workspace_.path(file)).value_or("");
      if (!contains(text, kAlignmentWarning) && !contains(text, "__shared__")) {
        continue;
      }
      for (const auto line : lines(text)) {
        if (contains(line, "diag") && contains(line, kAlignmentWarning)) {
          return true;
        }
        for (const auto& array :
             contains(line, "extern") && contains(line, "__shared__") ? arrays : Strings{}) {
          if (contains(line, " " + array + "[")) {
            aligned[array].insert(contains(line, "align"));
          }
        }
      }
    }
    // Dynamic shared arrays are aligned to 16 bytes at least, so a mix matters only above that.
    return std::ranges::any_of(aligned, [&](const auto& array) {
      return array.second.size() > 1 &&
             !contains(module_->text(),
                       fmt::format(".extern .shared .align 16 .b8 {}[]", array.first));
    });
  }

  void prepare(const std::vector<Strings>& variants) {
    if (run_ && variants == variants_) {
      return;
    }
    variants_ = variants;
    Strings argv = command_;
    if (variants.size() > 1 && has(toolchain_.features, "--diag-error")) {
      argv.push_back(fmt::format("--diag-error={}", kAlignmentWarning));
    }
    append(argv, {"-ptx", write_stub(unit_, variants, workspace_), "-o", "unit.ptx"});
    run_.emplace(toolchain_, argv, workspace_);
  }

  Code assemble(const std::string& ptx) {
    if (ptxas_.empty()) {
      // The very command that nvcc would run, without starting nvcc for each variant.
      Strings argv = command_;
      append(argv, {"-cubin", "slice.ptx", "-o", "slice.cubin"});
      ptxas_ = NvccRun(toolchain_, argv, workspace_).ptxas();
      wants_report_ = has(ptxas_, "-v") || has(ptxas_, "--verbose");
      if (!wants_report_) {
        ptxas_.emplace_back("-v");
      }
    }
    workspace_.write("slice.ptx", ptx);
    run_listed(ptxas_, {}, workspace_);
    Code code{workspace_.read("slice.cubin"), {}};
    code.kernels = with_spills(read_figures(parse_elf(code.bytes)), workspace_.log, wants_report_);
    return code;
  }

  const Toolchain& toolchain_;
  const Unit& unit_;
  Workspace& workspace_;
  Strings command_;
  std::optional<NvccRun> run_;
  bool tracked_ = false;
  std::string preprocessed_;
  Strings ptxas_;
  bool wants_report_ = false;
  std::vector<Strings> variants_;
  std::optional<PtxModule> module_;
  std::vector<Strings> symbols_;
  std::vector<PtxModule::Slice> slices_;
  std::map<std::string, int> static_users_;
  bool alignment_in_doubt_ = false;
};

}  // namespace

std::unique_ptr<Compilation> Nvcc::start_device_code(const Toolchain& toolchain, const Unit& unit,
                                                     Workspace& workspace) const {
  return std::make_unique<DeviceCompilation>(*this, toolchain, unit, workspace);
}

}  // namespace kjit
