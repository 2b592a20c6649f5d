#include "binary/normalized_code.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <map>

#include "binary/bytes.hpp"
#include "binary/compare.hpp"

namespace kjit::binary {
namespace {

std::string stable_name(const ElfFile& file, const ElfFile::Symbol& symbol) {
  return is_unnamed_data(symbol) ? std::string(content_of(file, symbol)) : common_name(symbol.name);
}

/// "SYMBOL+OFFSET " for the data at an address. In a cubin, addresses are relative to `section`.
std::string data_at(const ElfFile& file, std::string_view section, std::uint64_t address) {
  for (const auto& symbol : file.symbols) {
    if (symbol.section < file.sections.size() && address - symbol.value < symbol.size &&
        (section.empty() || file.sections[symbol.section].name == section)) {
      return fmt::format("{}+{} ", stable_name(file, symbol), address - symbol.value);
    }
  }
  return {};
}

/// Constant bank 4 is a table of the addresses of global data.
std::string name_in_table(const ElfFile& file, std::uint64_t offset) {
  for (const auto& [name, size] : {std::pair{".rel.nv.constant4", sizeof(Elf64_Rel)},
                                   {".rela.nv.constant4", sizeof(Elf64_Rela)}}) {
    const auto* section = file.section(name);
    for (std::size_t at = 0; section != nullptr && at < section->bytes.size(); at += size) {
      const auto symbol = ELF64_R_SYM(number_at<std::uint64_t>(section->bytes, at + 8));
      if (number_at<std::uint64_t>(section->bytes, at) == offset / 8 * 8 &&
          symbol < file.symbols.size()) {
        return fmt::format("{}+{} ", stable_name(file, file.symbols[symbol]), offset % 8);
      }
    }
  }
  return {};
}

/// From sm_70 on an instruction has 16 bytes. Bank 3 holds a unit's __constant__ data.
NormalizedCode normalized_sass(const ElfFile& file, std::string_view text) {
  constexpr std::uint64_t kOffset = ((std::uint64_t{1} << 17) - 1) << 37;
  constexpr std::uint64_t kLoadConstant = 0xb82;
  constexpr std::uint64_t kZeroRegister = 0xff;
  constexpr std::uint64_t kMoveImmediate = 0x802;
  constexpr std::uint64_t kMoveByMultiplying = 0x424;
  NormalizedCode code{std::string(text)};
  // By register, the instruction that has put a number in it. A call finds its function so.
  std::map<std::uint64_t, std::size_t> moves;
  for (std::size_t at = 0; at + 16 <= text.size(); at += 16) {
    auto word = number_at<std::uint64_t>(text, at);
    const auto operation = word & 0xfff;
    const auto form = word >> 9 & 7;
    const auto bank = word >> 54 & 31;
    const auto index = word >> 24 & 0xff;
    const bool is_indexed = operation == kLoadConstant && index != kZeroRegister;
    auto offset = (word & kOffset) >> 38;
    if (is_indexed && bank == 4 && moves.contains(index)) {
      offset += number_at<std::uint32_t>(text, moves[index] + 4);
      code.bytes.replace(moves[index] + 4, 4, 4, '\0');
    }
    moves.erase(word >> 16 & 0xff);
    if (operation == kMoveImmediate ||
        (operation == kMoveByMultiplying && index == kZeroRegister)) {
      moves[word >> 16 & 0xff] = at;
    }
    if ((form != 3 && form != 5) || (bank != 3 && bank != 4)) {
      continue;
    }
    code.bytes += bank == 3 ? data_at(file, ".nv.constant3", offset) : name_in_table(file, offset);
    code.indexes_constants = code.indexes_constants || (bank == 3 && is_indexed);
    word &= ~kOffset;
    std::memcpy(code.bytes.data() + at, &word, sizeof word);
  }
  return code;
}

/// Two literals are added to the result of s_getpc_b64 to reach data or a function.
NormalizedCode normalized_amd(const ElfFile& file, std::string_view text, std::uint64_t address) {
  NormalizedCode code{std::string(text)};
  int literals = 0;
  std::size_t counted_from = 0;
  for (std::size_t at = 0; at + 8 <= text.size(); at += 4) {
    const auto word = number_at<std::uint32_t>(text, at);
    const auto operation = word >> 8 & 0xff;
    if (word >> 23 == 0x17d && (operation == 0x1c || operation == 0x1f || operation == 0x47)) {
      literals = 2;
      counted_from = at + 4;
    } else if (literals > 0 && at < counted_from + 28 && word >> 30 == 2 && operation == 0xff) {
      at += 4;
      if (--literals == 1) {
        const std::int64_t distance = number_at<std::int32_t>(text, at);
        code.bytes +=
            data_at(file, "", address + counted_from + static_cast<std::uint64_t>(distance));
      }
      code.bytes.replace(at, 4, 4, '\0');
    }
  }
  return code;
}

}  // namespace

std::string_view content_of(const ElfFile& file, const ElfFile::Symbol& symbol) {
  if (symbol.section >= file.sections.size()) {
    return {};
  }
  const auto& section = file.sections[symbol.section];
  return section.bytes.substr(
      std::min<std::uint64_t>(symbol.value - section.address, section.bytes.size()), symbol.size);
}

bool is_device_variable(const ElfFile& file, const ElfFile::Symbol& symbol) {
  // Older cubins have a type of their own for them.
  return (symbol.type == STT_OBJECT || symbol.type == STT_LOPROC) && symbol.section != SHN_UNDEF &&
         symbol.section < file.sections.size() && !symbol.name.ends_with(".kd") &&
         !symbol.name.starts_with("__hip_cuid") &&
         !file.sections[symbol.section].name.starts_with(".nv.shared");
}

bool is_unnamed_data(const ElfFile::Symbol& symbol) {
  return symbol.name.starts_with("__unnamed_") || symbol.name.starts_with('.') ||
         contains(symbol.name, "$");
}

NormalizedCode normalized_code(const ElfFile& file, const ElfFile::Symbol& function) {
  if (function.section >= file.sections.size()) {
    return {};
  }
  return file.machine == EM_CUDA ? normalized_sass(file, file.sections[function.section].bytes)
                                 : normalized_amd(file, content_of(file, function), function.value);
}

}  // namespace kjit::binary
