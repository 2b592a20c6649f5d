#pragma once

#include "compiler/arguments.hpp"

namespace kjit::compiler {

/// The -D and -U of a command line in order, one word each, as the preprocessor gets them.
Strings macros_in(Dialect dialect, const Strings& words);
Strings without_macros(Dialect dialect, const Strings& words);
/// The last of `macros` for each name, sorted by name.
Strings final_macros(const Strings& macros);
/// Directives that do what `macros` do.
std::string macro_directives(const Strings& macros);

}  // namespace kjit::compiler
