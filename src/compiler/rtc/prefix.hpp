#pragma once

#include <functional>

#include "util/text.hpp"

// The part of a source that can be precompiled.

namespace kjit::compiler {

/// How many bytes at the start of a source are directives that end with an #include, with no
/// conditional left open. It stops before a header for which `varies` holds.
std::size_t prefix_length(std::string_view text,
                          const std::function<bool(const std::string&)>& varies);
/// Those of `names` that the text may #define or #undef.
Strings names_redefined(std::string_view text, const Strings& names);

}  // namespace kjit::compiler
