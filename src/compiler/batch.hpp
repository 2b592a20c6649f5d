#pragma once

#include <functional>
#include <optional>
#include <set>

#include "util/text.hpp"

namespace kjit::compiler {

using Symbols = std::set<std::string>;

/// A kernel or variable that a compiler keeps even where nothing refers to it.
struct Export {
  std::string symbol;
  bool is_kernel = false;
  /// The symbol is exported whichever kernels are instantiated.
  bool is_unconditional = false;
};

/// Device code that was compiled for several variants at once.
struct Batch {
  std::vector<Export> exports;
  /// The symbols of each variant's kernels.
  std::vector<Strings> kernels;
  /// Returns the given symbols and all that they refer to, directly or not.
  std::function<Symbols(const Strings&)> reach;
  /// The preprocessed unit; empty where that is unknown.
  std::string_view text;
  /// The exports of the sources without any variant, which takes a compile.
  std::function<std::vector<Export>()> bare_exports;
};

/// For each variant, the exports that it would have if compiled alone; nothing where the batch
/// cannot tell.
std::vector<std::optional<Symbols>> exports_alone(const Batch& batch);

/// "a::b" for an instance of the template a::b; empty for any other symbol.
std::string template_of(const std::string& symbol);
/// The "b" of "a::b<c>".
std::string_view own_name(std::string_view expression);

}  // namespace kjit::compiler
