#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// The little of ELF that libkjit reads. It cannot use elf.hpp: libelf would bring zlib and zstd
// into other people's processes, and linking it statically would put LGPL code into libkjit.

namespace kjit::binary {

struct SectionView {
  std::string_view name;
  std::uint32_t type = 0;
  std::uint32_t link = 0;
  std::string_view bytes;
};

/// The file's sections by index; none for anything but a 64-bit ELF file.
std::vector<SectionView> sections_of(std::string_view elf);
/// A library's DT_RUNPATH or DT_RPATH, with $ORIGIN as written.
std::string_view run_path_of(std::string_view elf);

}  // namespace kjit::binary
