#include "util/path.hpp"

#include <filesystem>

#include "util/hash.hpp"
#include "util/text.hpp"

namespace kjit::inline util::path {
namespace {

bool is_plain_letter(char c) { return is_word(c) || c == '.' || c == '-' || c == '+'; }

}  // namespace

std::string join(std::string_view directory, std::string_view name) {
  if (name.starts_with('/') || directory.empty()) {
    return std::string(name);
  }
  std::string path(directory);
  if (!name.empty() && !path.ends_with('/')) {
    path += '/';
  }
  return path.append(name);
}

std::string parent(std::string_view path) {
  const auto slash = path.rfind('/');
  if (slash == std::string_view::npos) {
    return ".";
  }
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string extension(std::string_view path) {
  const auto at = path.find_last_of("./");
  return at == std::string_view::npos || path[at] == '/' ? "" : std::string(path.substr(at));
}

std::string tidy(std::string_view path) {
  std::string result = path.starts_with('/') ? "/" : "";
  for (const auto part : split(path, "/")) {
    if (part != ".") {
      result.append(result.empty() || result == "/" ? "" : "/").append(part);
    }
  }
  return result.empty() ? "." : result;
}

std::string absolute(std::string_view path) {
  return tidy(path.starts_with('/') ? path : join(std::filesystem::current_path().native(), path));
}

bool is_under(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) && (path.size() == directory.size() ||
                                         directory.ends_with('/') || path[directory.size()] == '/');
}

bool stays_inside(std::string_view path) {
  return !path.starts_with('/') && tidy(path) != "." && !has(split(path, "/"), "..") &&
         path.find('\0') == std::string_view::npos;
}

bool is_plain(std::string_view path) {
  return std::ranges::all_of(path, [](char c) { return c == '/' || is_plain_letter(c); });
}

std::string plain_name(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  std::string name(text.substr(0, kLongest));
  std::ranges::replace_if(name, [](char c) { return !is_plain_letter(c); }, '_');
  return name == text ? name : name + "_" + hash(text).hex().substr(0, 12);
}

}  // namespace kjit::inline util::path
