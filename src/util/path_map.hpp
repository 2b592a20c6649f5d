#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "util/wire.hpp"

namespace kjit::inline util {

struct Root {
  std::string name;
  std::string path;
  KJIT_FIELDS(name, path)
};

/// The names under which a compiler sees directories: "src/a.cu", "inc1/b.h", "cuda/include/c.h".
/// Keys and __FILE__ hold only these logical paths, so they are the same wherever the
/// files lie. Each name is a link in the compiler's working directory.
struct PathMap {
  std::vector<Root> items;
  KJIT_FIELDS(items)

  /// Returns the root name of `path`: the one it has, or a new one that starts with `stem`.
  std::string add(std::string_view stem, const std::string& path);
  /// The real path for a logical one. An absolute path is unchanged, and one under no root gives an
  /// empty string.
  [[nodiscard]] std::string resolve(std::string_view logical) const;
  enum class Which : std::uint8_t { toolchain, all };
  /// Tidies a path that a compiler printed, and names it by one of these roots where it has one.
  [[nodiscard]] std::string logical(std::string_view printed, Which which = Which::toolchain) const;
  /// Puts real paths in the file positions of a compiler's messages.
  [[nodiscard]] std::string unmap(std::string_view log) const;
};

/// The root of files that kjit or a generator made for a variant.
constexpr std::string_view kGeneratedRoot = "gen";

/// The first component of a logical path; empty for an absolute one.
inline std::string_view root_of(std::string_view logical) {
  return logical.substr(0, logical.find('/'));
}
/// Whether some root could have this name.
bool is_root_name(std::string_view name);
bool is_toolchain_root(std::string_view name);

}  // namespace kjit::inline util
