#pragma once

#include <functional>

#include "compiler/arguments.hpp"
#include "util/path_map.hpp"

namespace kjit::compiler {

/// What to do with the paths of a command line, those that it hands on to other programs included.
struct PathEdit {
  /// Returns the replacement for one path of an argument. For an unknown option, the text may turn
  /// out to be no path at all.
  std::function<std::string(const Argument&, const std::string& path)> path;
  /// Called for each argument before its paths are edited, with the index of the top-level word
  /// that the argument came from.
  std::function<void(Dialect, const Argument&, std::size_t word)> see;
  /// Returns the words that replace an option file. `depth` counts the option files around it.
  std::function<Strings(const std::string& file, int depth)> read_options;
};

/// Returns the replacement words for each of `words`. Everything but paths stays as written.
std::vector<Strings> edit_paths(Dialect dialect, const Strings& words, const PathEdit& edit);

/// Replaces each logical path in `words` with the real one, unless `is_usable` rejects that.
Strings with_real_paths(Dialect dialect, const Strings& words, const PathMap& paths,
                        bool (*is_usable)(std::string_view) = nullptr);

}  // namespace kjit::compiler
