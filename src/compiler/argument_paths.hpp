#pragma once

#include <functional>

#include "compiler/arguments.hpp"
#include "util/path_map.hpp"

namespace kjit::compiler {

/// What to do with the paths of a command line, those that it hands on to other programs included.
struct PathEdit {
  /// The text for a path of the argument. For an unknown option, it may be no path at all.
  std::function<std::string(const Argument&, const std::string& path)> path;
  /// Is shown each argument before its paths, with the index of the outermost word that it is from.
  std::function<void(Dialect, const Argument&, std::size_t word)> see;
  /// The words of an option file that lies in `depth` others, to stand in its place.
  std::function<Strings(const std::string& file, int depth)> read_options;
};

/// What becomes of each word. All but the paths stays as it is written.
std::vector<Strings> edit_paths(Dialect dialect, const Strings& words, const PathEdit& edit);

/// With the real path for each logical one, unless `can_stand` refuses it.
Strings with_real_paths(Dialect dialect, const Strings& words, const PathMap& roots,
                        bool (*can_stand)(std::string_view) = nullptr);

}  // namespace kjit::compiler
