// What several commands share.
#pragma once

#include "cache/local/store.hpp"
#include "commands.hpp"
#include "plan/request.hpp"

namespace kjit {

/// --debug and the other modes, and the choice of compilers.
Options compile_options(Request& request);
/// `compile_options` and --only. Each command declares its own option for the manifests.
Options selection_options(Request& request);

/// The cache that --cache-dir, --cache-layer and the environment choose.
cache::CachePlaces cache_from(const CommonOptions& common, const Environment& environment);

/// Sets `value` from the text of `option`, unless the option was not given.
template <class Parse, class T>
void parse_option(const char* option, const std::string& text, Parse parse, T& value) {
  if (!text.empty()) {
    value = parse(text, option);
  }
}

/// Writes a result to stdout. Throws where that fails, unless the reader has gone.
void print_result(std::string_view text);

}  // namespace kjit
