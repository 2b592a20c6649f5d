#pragma once

#include "compiler/arguments.hpp"

// nvcc reads a value twice: as a list with commas and backslashes, and then, when it starts another
// program, through a shell.

namespace kjit::compiler {

/// The members of a list, as nvcc parts them.
Strings nvcc_list(std::string_view value);
/// The macros in the value of a -D or -U, as the preprocessor is to get them.
Strings nvcc_macros(std::string_view value);
/// The value of a -D or -U that brings exactly this macro to the preprocessor.
std::string as_nvcc_macro(std::string_view macro);
/// The host compiler's arguments in the value of an -Xcompiler.
Strings nvcc_host_words(std::string_view value);
/// The argument that brings exactly this word to the host compiler.
std::string as_nvcc_host_word(std::string_view word);

/// What the host compiler gets of these arguments when nvcc has it preprocess, in nvcc's order.
Strings host_compiler_words(const Strings& nvcc_words);

}  // namespace kjit::compiler
