#pragma once

#include <string>

#include "target/arch.hpp"
#include "toolchain/toolchain.hpp"

namespace kjit {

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

/// What a command is about.
struct Request {
  Strings manifests;
  Archs archs;
  /// Globs on the names of variants and specs; empty selects all.
  Strings only;
  Mode mode;
  ToolChoices tools;
  KJIT_FIELDS(manifests, archs, only, mode, tools)
};

}  // namespace kjit
