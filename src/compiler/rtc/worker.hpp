#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compiler/workspace.hpp"
#include "target/arch.hpp"

// NVRTC and hipRTC are libraries, and can crash their process. A child, `kjit rtc`, loads one and
// forks for each compile. All its forks have the same addresses, which NVRTC's precompiled headers
// depend on; with address randomisation off, so have all such children.

namespace kjit::compiler {

/// One call of the library. Paths start in the workspace.
struct RtcJob {
  std::string name;
  std::string source;
  Strings options;
  Strings expressions;
  bool wants_ptx = false;
  /// Also ask the library about itself.
  bool is_probe = false;
  KJIT_FIELDS(name, source, options, expressions, wants_ptx, is_probe)
};

/// The files that NVRTC opened or looked at, and the places where it found none.
struct RtcReads {
  Strings files;
  Strings absent;
  KJIT_FIELDS(files, absent)
};

struct RtcResult {
  bool compiled = false;
  std::string log;
  std::string code;
  /// The mangled name of each of the job's expressions.
  Strings symbols;
  RtcReads reads;
  /// What had been read when a precompiled header was written; nothing where none was.
  RtcReads prefix_reads;
  bool made_header = false;
  /// For a probe: NVRTC's version, the targets, and the shared libraries that the compile needed.
  std::string version;
  Strings archs;
  Strings libraries;
  KJIT_FIELDS(compiled, log, code, symbols, reads, prefix_reads, made_header, version, archs,
              libraries)
};

/// What a precompiled header is called in the workspace.
constexpr std::string_view kRtcHeader = "prefix.pch";
constexpr std::string_view kRtcJobFile = "rtc.job";
constexpr std::string_view kRtcResultFile = "rtc.result";
/// Takes both output streams of a compile.
constexpr std::string_view kRtcOutputFile = "rtc.output";

/// The body of `kjit rtc`. Returns the exit status.
int serve_rtc(Vendor vendor, const std::string& library, const Environment& environment);

/// A running `kjit rtc`. Safe to use from several threads.
class RtcWorker {
 public:
  /// Throws Fault::toolchain where the library cannot be loaded.
  RtcWorker(Vendor vendor, const std::string& library, const Workspace::Settings& settings);
  /// Returns this process's worker for a library with that identity, and restarts it if it died.
  static std::shared_ptr<RtcWorker> shared(Vendor vendor, const std::string& library,
                                           const Digest& identity,
                                           const Workspace::Settings& settings);

  /// A compile error is in the result. Throws for a crash or the time limit.
  RtcResult run(const RtcJob& job, Workspace& workspace) const;

  /// Equal for workers that can use each other's precompiled headers.
  [[nodiscard]] const std::string& layout() const { return layout_; }
  /// Where precompiled headers are kept: in the store, or for a worker with randomised addresses,
  /// in a directory that is removed with the worker.
  [[nodiscard]] std::string header_directory(const std::string& store) const;

 private:
  std::string title_;
  std::optional<Scratch> own_headers_;
  Process process_;
  std::string address_;
  std::string layout_;
};

}  // namespace kjit::compiler
