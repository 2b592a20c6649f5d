// A unit through NVRTC or hipRTC. Each variant is a compile of its own; what they share is a
// precompiled header.
#include <fmt/format.h>

#include "compiler/nvcc/ptx.hpp"
#include "compiler/rtc/backend.hpp"
#include "compiler/rtc/precompiled.hpp"
#include "compiler/rtc/prefix.hpp"
#include "compiler/stub.hpp"
#include "util/error.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

class RtcCompilation : public Compilation {
 public:
  using Compilation::Compilation;

  /// Neither library can preprocess. Only a plain build skips this call, so the call is what allows
  /// a precompiled header.
  Strings preprocess(const std::vector<Strings>& /*variants*/) override {
    may_precompile_ = is_nvrtc_ && !unit_.line_info;
    return {};
  }

  void translate(const std::vector<Strings>& variants) override {
    const std::string title = title_of(toolchain_.vendor, Engine::rtc);
    if (unit_.language == Language::ptx) {
      throw Error(Fault::usage, title + " does not compile PTX", "leave out 'rtc'");
    }
    if (!unit_.stage.empty() && (!is_nvrtc_ || unit_.stage != "ptx")) {
      throw Error(Fault::usage, fmt::format("{} does not show the stage '{}'", title, unit_.stage));
    }
    variants_ = variants;
    results_.clear();
    workspace_.reads.exact = is_nvrtc_;
    const auto worker = prepare_rtc(toolchain_, workspace_);
    bool source_is_sound = false;
    for (const auto& kernels : variants) {
      const RtcResult& result = results_.emplace_back(run(*worker, kernels));
      // What fails without any kernel fails for every variant.
      if (!result.compiled && !source_is_sound &&
          (variants.size() == 1 || !run(*worker, {}).compiled)) {
        refuse(result);
      }
      source_is_sound = true;
    }
  }

  std::optional<Code> finish(std::size_t variant) override {
    const RtcResult& result = results_[variant];
    if (!result.compiled) {
      refuse(result);
    }
    Code code{result.code, {}};
    if (!wants_ptx()) {
      code.kernels = binary::read_kernels(binary::parse_elf(code.bytes));
    }
    for (const auto& symbol : wants_ptx() ? ptx_entries(code.bytes) : Strings{}) {
      code.kernels.push_back({binary::demangle(symbol), symbol});
    }
    workspace_.log += result.log;
    name_kernels(code.kernels, variants_[variant], result.symbols);
    return code;
  }

 private:
  [[noreturn]] void refuse(const RtcResult& result) {
    workspace_.log = result.log;
    throw Error(Fault::failed, first_error(result.log));
  }

  /// NVRTC is given a lone source's own text, so that its leading includes can be precompiled.
  [[nodiscard]] RtcJob job_for(const Strings& kernels) const {
    RtcJob job{"unit.cu", "", rtc_options(toolchain_, unit_), kernels, wants_ptx()};
    for (const auto& source : unit_.sources) {
      // hipRTC puts this text in a directory of its own.
      job.source += fmt::format("#include \"{}\"\n",
                                is_nvrtc_ ? source : path::join("/proc/self/cwd", source));
    }
    if (!is_nvrtc_ || unit_.sources.size() > 1) {
      return job;
    }
    std::string text = workspace_.read(unit_.sources[0]);
    const bool is_guarded =
        prefix_length(text, [](const auto& /*header*/) { return false; }) == 0 &&
        !kernels.empty() && contains(text, "#ifndef");
    // A NUL would end the text early, and a byte-order mark is understood only in a file.
    if (!is_guarded && text.find('\0') == std::string::npos && !text.starts_with('\xef')) {
      job.name = unit_.sources[0];
      job.source = std::move(text);
    }
    return job;
  }

  RtcResult run(const RtcWorker& worker, const Strings& kernels) {
    RtcJob job = job_for(kernels);
    auto result = may_precompile_ ? run_precompiled(worker, toolchain_, macros_, job, workspace_)
                                  : std::nullopt;
    append(job.options, macros_);
    if (!is_nvrtc_) {
      return run_hiprtc(worker, std::move(job));
    }
    // A precompiled header must never be why a compile fails.
    if (!result || !result->compiled) {
      result = worker.run(job, workspace_);
    }
    // All variants read the same files, so the first that compiles records them.
    if (workspace_.reads.files.empty() && result->compiled) {
      workspace_.reads.files = std::move(result->reads.files);
      workspace_.reads.absent = std::move(result->reads.absent);
    }
    return std::move(*result);
  }

  RtcResult run_hiprtc(const RtcWorker& worker, RtcJob job) {
    for (const char* flag :
         {"-v", "-dependency-file", "unit.d", "-MT", "kjit-reads", "-sys-header-deps"}) {
      append(job.options, {"-Xclang", flag});
    }
    RtcResult result = worker.run(job, workspace_);
    Reads reads;
    take_search_paths(result.log, reads);
    const std::string own = real_path(workspace_.path("."));
    std::string log;
    for (const auto line : lines(result.log)) {
      if (!line.starts_with("In file included from " + own)) {
        log.append(line).append("\n");
      }
    }
    result.log = replace_all(log, "/proc/self/cwd/", "");
    if (!result.compiled || !workspace_.reads.files.empty()) {
      return result;
    }
    // comgr unpacks the source and its built-in headers in the workspace.
    const auto is_own = [&](const std::string& file) { return path::is_under(file, own); };
    reads.files = parse_depfile(workspace_.read("unit.d"));
    std::erase_if(reads.files, is_own);
    for (auto& search : reads.search_paths) {
      std::erase_if(search.directories, is_own);
    }
    workspace_.reads = std::move(reads);
    return result;
  }

  Strings macros_ = rtc_macros(unit_);
  bool is_nvrtc_ = toolchain_.vendor == Vendor::cuda;
  bool may_precompile_ = false;
  std::vector<Strings> variants_;
  std::vector<RtcResult> results_;
};

}  // namespace

std::unique_ptr<Compilation> Rtc::start(const Toolchain& toolchain, const Unit& unit,
                                        Workspace& workspace) const {
  return std::make_unique<RtcCompilation>(toolchain, unit, workspace);
}

}  // namespace kjit::compiler
