#pragma once

#include "compiler/toolchain.hpp"
#include "target/arch.hpp"

namespace kjit::plan {

/// The options that change how sources are compiled.
struct Mode {
  bool debug = false;
  bool line_info = false;
  /// One ordinary compiler call for each source.
  bool plain = false;
  bool no_unity = false;
  bool split_archs = false;
  KJIT_FIELDS(debug, line_info, plain, no_unity, split_archs)
};

/// What a command is to build: the manifests, targets, selection and options.
struct Request {
  Strings manifests;
  Archs archs;
  /// Globs on the names of variants and specs; empty selects all.
  Strings only;
  Mode mode;
  compiler::ToolChoices tools;
  KJIT_FIELDS(manifests, archs, only, mode, tools)
};

/// Fills in what a command line leaves open from the last build's request. `archs` are the values
/// of --arch.
Request request_or_last(Request request, const Strings& archs, const Request& last,
                        const Environment& environment);

}  // namespace kjit::plan

namespace kjit {
using plan::Request;
}  // namespace kjit
