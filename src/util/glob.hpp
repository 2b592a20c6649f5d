#pragma once

#include <string>

#include "util/disk.hpp"
#include "util/environment.hpp"

namespace kjit::inline util {

/// A directory that holds an entry of this name is one of kjit's output directories.
constexpr std::string_view kOutputMarker = ".kjit";

bool is_glob(std::string_view pattern);
/// The sorted files that a pattern matches, starting in `directory` unless it is absolute. `**`
/// spans directories, but enters no link, hidden directory or output directory.
Strings glob(const std::string& directory, const std::string& pattern, Disk& disk);

/// The first executable file of that name in the directories, or nothing.
std::string find_program(const std::string& name, const Strings& directories, Disk& disk);
/// Finds a program as a shell does: by PATH, unless the name holds a slash.
std::string find_program(const std::string& name, const Environment& environment, Disk& disk);

}  // namespace kjit::inline util
