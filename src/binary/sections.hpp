#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// The little of ELF that libkjit reads. It is apart from elf.hpp because libelf would bring its
// compression libraries into other people's processes.

namespace kjit {

struct SectionView {
  std::string_view name;
  std::uint32_t type = 0;
  std::uint32_t link = 0;
  std::string_view bytes;
};

/// By index; none for anything but a 64-bit ELF file.
std::vector<SectionView> sections_of(std::string_view elf);
/// A library's DT_RUNPATH or DT_RPATH, with $ORIGIN as written.
std::string_view run_path_of(std::string_view elf);

}  // namespace kjit
