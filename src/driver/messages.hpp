#pragma once

#include "build/builder.hpp"
#include "report/status.hpp"

// The notes, warnings and failure messages of a build.

namespace kjit::driver {

void show_notes(const Strings& notes);
void show_cached_warnings(const std::vector<build::VariantState>& states);
/// Warns of device code without kernels, since a template that nothing instantiates compiles
/// silently.
void warn_of_empty_code(const std::vector<build::VariantState>& states);
/// Notes on skipped variants, and on files that stay although their spec has left its manifest.
Strings closing_notes(const report::Status& status, const plan::Selection& selection,
                      const build::BuildLog& build_log);
/// Names what in the manifest may be behind a failure: compilers pass over a missing include
/// directory, and blame kjit's own lines for a wrong name in 'kernels'.
Strings suggest_causes(const std::vector<build::VariantState>& states);
Strings describe_failures(const report::Status& status);

}  // namespace kjit::driver
