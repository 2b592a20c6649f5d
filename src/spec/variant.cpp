#include "spec/variant.hpp"

#include "util/path.hpp"

namespace kjit::spec {

std::string without_template_suffix(const std::string& path) {
  const std::string extension = path::extension(path);
  return is_one_of(extension, {".inja", ".jinja"}) ? path.substr(0, path.size() - extension.size())
                                                   : path;
}

bool is_header(const std::string& path) {
  return is_one_of(path::extension(path), {".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl"});
}

std::optional<compiler::Language> language_of(const std::string& path) {
  using enum compiler::Language;
  static const std::map<std::string, compiler::Language> languages{
      {".cu", gpu},      {".hip", gpu},      {".cpp", cxx},     {".cc", cxx},
      {".cxx", cxx},     {".c", c},          {".ptx", ptx},     {".py", triton},
      {".ttir", triton}, {".ttgir", triton}, {".llir", triton}, {".amdgcn", triton}};
  if (is_header(path)) {
    return gpu;
  }
  const auto found = languages.find(path::extension(path));
  return found == languages.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace kjit::spec
