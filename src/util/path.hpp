#pragma once

#include <string>
#include <string_view>

// Paths are byte strings. Nothing here folds "..", which only the kernel can do past a link.

namespace kjit::inline util::path {

/// `name` under `directory`, or `name` itself where it is absolute.
std::string join(std::string_view directory, std::string_view name);
std::string parent(std::string_view path);
std::string name(std::string_view path);
/// The last suffix with its dot, or nothing.
std::string extension(std::string_view path);
/// The path without "." components and doubled or trailing slashes.
std::string tidy(std::string_view path);
std::string absolute(std::string_view path);
/// True for `directory` itself and for all below it.
bool is_under(std::string_view path, std::string_view directory);
/// True for a relative path that cannot leave the directory it starts in.
bool stays_inside(std::string_view path);
/// True where no shell or compiler driver gives any character of the path a meaning.
bool is_plain(std::string_view path);
/// A short, plain file name that stands for `text`: the text itself where it is one.
std::string plain_name(std::string_view text);

}  // namespace kjit::inline util::path
