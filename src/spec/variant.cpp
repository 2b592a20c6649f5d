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
  const std::string extension = path::extension(path);
  if (is_one_of(extension, {".cu", ".hip"}) || is_header(path)) {
    return compiler::Language::gpu;
  }
  if (is_one_of(extension, {".cpp", ".cc", ".cxx"})) {
    return compiler::Language::cxx;
  }
  if (extension == ".c") {
    return compiler::Language::c;
  }
  if (extension == ".ptx") {
    return compiler::Language::ptx;
  }
  if (is_one_of(extension, {".py", ".ttir", ".ttgir", ".llir", ".amdgcn"})) {
    return compiler::Language::triton;
  }
  return std::nullopt;
}

}  // namespace kjit::spec
