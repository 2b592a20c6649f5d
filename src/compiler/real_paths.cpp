#include "compiler/real_paths.hpp"

#include "compiler/argument_paths.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

bool can_be_included(std::string_view path) {
  return std::ranges::none_of(path,
                              [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; });
}

bool passes_a_shell(std::string_view path) {
  return can_be_included(path) && path.find_first_of(",'`$") == std::string_view::npos;
}

}  // namespace

void use_real_paths(Unit& unit, Toolchain& toolchain, const PathMap& paths) {
  const auto make_real = [&](std::string& logical, bool (*is_usable)(std::string_view)) {
    if (std::string real = paths.resolve(logical); is_usable(real)) {
      logical = std::move(real);
    }
  };
  const auto is_usable = unit.archs.empty() ? can_be_included : passes_a_shell;
  const Strings logical_sources = unit.sources;
  for (auto& source : unit.sources) {
    make_real(source, unit.dialect == Dialect::nvcc ? can_be_included : is_usable);
  }
  for (std::size_t i = 0; i < unit.preambles.size(); ++i) {
    unit.preambles[i] = replace_all(unit.preambles[i], '"' + path::parent(logical_sources[i]) + '/',
                                    '"' + path::parent(unit.sources[i]) + '/');
  }
  unit.flags = with_real_paths(unit.dialect, unit.flags, paths, is_usable);
  if (const std::string home = path::parent(unit.sources[0]);
      unit.dialect == Dialect::gnu && home.starts_with('/') && !contains(home, "=")) {
    unit.flags.insert(unit.flags.begin(), "-fdebug-prefix-map=/proc/self/cwd=" + home);
  }
  for (auto& directory : toolchain.include_dirs) {
    make_real(directory, path::is_plain);
  }
  if (toolchain.engine != Engine::driver) {
    return;
  }
  toolchain.driver = with_real_paths(dialect_of(Language::gpu, toolchain.vendor), toolchain.driver,
                                     paths, path::is_plain);
  // Otherwise prefix maps would turn the real paths back into logical ones.
  toolchain.paths = {};
}

Reads with_logical_paths(Reads reads, const PathMap& paths) {
  const auto rename = [&](Strings& list) {
    for (auto& path : list) {
      path = paths.logical(path, PathMap::Which::all);
    }
  };
  rename(reads.files);
  rename(reads.absent);
  rename(reads.duplicate_directories);
  for (auto& search : reads.search_paths) {
    rename(search.directories);
  }
  return reads;
}

}  // namespace kjit::compiler
