#include "binary/sections.hpp"

#include <elf.h>

#include "binary/bytes.hpp"

namespace kjit::binary {
namespace {

std::string_view string_at(std::string_view table, std::size_t offset) {
  const auto rest = offset < table.size() ? table.substr(offset) : "";
  return rest.substr(0, rest.find('\0'));
}

}  // namespace

std::vector<SectionView> sections_of(std::string_view elf) {
  const auto header = number_at<Elf64_Ehdr>(elf, 0);
  if (!elf.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shoff == 0 ||
      header.e_shoff > elf.size()) {
    return {};
  }
  const auto table = elf.substr(header.e_shoff);
  const auto entry = [&](std::size_t i) {
    return number_at<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr));
  };
  const auto bytes = [&](const Elf64_Shdr& section) {
    return section.sh_type == SHT_NOBITS || section.sh_offset > elf.size()
               ? ""
               : elf.substr(section.sh_offset, section.sh_size);
  };
  // Numbers that do not fit the file's header are in the first entry.
  const std::size_t count = header.e_shnum == 0 ? entry(0).sh_size : header.e_shnum;
  const auto names =
      bytes(entry(header.e_shstrndx == SHN_XINDEX ? entry(0).sh_link : header.e_shstrndx));
  std::vector<SectionView> sections;
  for (std::size_t i = 0; i < count && i < table.size() / sizeof(Elf64_Shdr); ++i) {
    const auto section = entry(i);
    sections.push_back(
        {string_at(names, section.sh_name), section.sh_type, section.sh_link, bytes(section)});
  }
  return sections;
}

std::string_view run_path_of(std::string_view elf) {
  const auto sections = sections_of(elf);
  for (const auto& section : sections) {
    if (section.type != SHT_DYNAMIC || section.link >= sections.size()) {
      continue;
    }
    for (std::size_t at = 0; at < section.bytes.size(); at += sizeof(Elf64_Dyn)) {
      const auto entry = number_at<Elf64_Dyn>(section.bytes, at);
      if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) {
        return string_at(sections[section.link].bytes, entry.d_un.d_val);
      }
    }
  }
  return {};
}

}  // namespace kjit::binary
