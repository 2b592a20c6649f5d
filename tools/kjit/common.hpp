// What several commands share.
#pragma once

#include "commands.hpp"
#include "plan/request.hpp"

namespace kjit {

/// What says which artifacts are meant, and how they are compiled.
struct Selection {
  Strings manifests;
  Strings only;
  Mode mode;
  ToolChoices tools;
};

/// --debug and the other modes, and the choice of compilers.
Options compile_options(Selection& selection);
/// Those, and --only. The manifests are left to the command.
Options selection_options(Selection& selection);

/// With the architectures left to the caller.
Request request_from(const Selection& selection);

/// Writes a result to stdout. Throws where that fails, unless the reader has gone.
void print_result(std::string_view text);

}  // namespace kjit
