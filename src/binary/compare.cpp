#include "binary/compare.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "base/hash.hpp"
#include "binary/bytes.hpp"
#include "binary/images.hpp"
#include "binary/kernels.hpp"

namespace kjit {
namespace {

constexpr std::uint8_t kCudaObject = STT_LOPROC;

/// Clears the offsets into constant banks 3 and 4, which hold a unit's __constant__ data and the
/// addresses of its globals. From sm_70 on an instruction has 16 bytes.
std::string without_sass_offsets(std::string_view text) {
  constexpr std::uint64_t kOffset = ((std::uint64_t{1} << 17) - 1) << 37;
  std::string code(text);
  for (std::size_t at = 0; at + 16 <= code.size(); at += 16) {
    auto word = number_at<std::uint64_t>(code, at);
    const auto form = word >> 9 & 7;
    const auto bank = word >> 54 & 31;
    if ((form == 3 || form == 5) && (bank == 3 || bank == 4)) {
      word &= ~kOffset;
    }
    std::memcpy(code.data() + at, &word, sizeof word);
  }
  return code;
}

/// Clears the literals that are added to the result of s_getpc_b64 to reach data or a function.
std::string without_amd_offsets(std::string_view text) {
  std::string code(text);
  int literals = 0;
  std::size_t until = 0;
  for (std::size_t at = 0; at + 8 <= code.size(); at += 4) {
    const auto word = number_at<std::uint32_t>(code, at);
    const auto operation = word >> 8 & 0xff;
    if (word >> 23 == 0x17d && (operation == 0x1c || operation == 0x1f || operation == 0x47)) {
      literals = 2;
      until = at + 32;
    } else if (literals > 0 && at < until && word >> 30 == 2 && operation == 0xff) {
      at += 4;
      code.replace(at, 4, 4, '\0');
      --literals;
    }
  }
  return code;
}

/// A template's kernel is in each unit that uses it, so a name can have several bodies.
using Kernels = std::map<std::string, std::set<Digest>>;

Kernels kernels_of(std::string_view bytes) {
  Kernels kernels;
  for (const auto& image : images_in(bytes)) {
    const ElfFile file = parse_elf(image.bytes);
    for (const auto& kernel : read_kernels(file)) {
      const auto symbol = std::ranges::find(file.symbols, kernel.symbol, &ElfFile::Symbol::name);
      std::string code;
      if (symbol != file.symbols.end() && symbol->section < file.sections.size()) {
        const auto& section = file.sections[symbol->section];
        const auto start =
            std::min<std::uint64_t>(symbol->value - section.address, section.bytes.size());
        code = file.machine == EM_CUDA
                   ? without_sass_offsets(section.bytes)
                   : without_amd_offsets(section.bytes.substr(start, symbol->size));
      }
      const std::string name =
          common_name(kernel.symbol) + (image.target.empty() ? "" : " for " + image.target);
      kernels[name].insert(hash_value(std::tuple(code, kernel.registers, kernel.shared_bytes)));
    }
  }
  return kernels;
}

/// The device's variables with their first values, and the functions that are not in a kernel's
/// code. Private data has no lasting name, and is all under one.
Kernels device_symbols_of(std::string_view bytes) {
  Kernels symbols;
  for (const auto& image : images_in(bytes)) {
    const ElfFile file = parse_elf(image.bytes);
    for (const auto& symbol : file.symbols) {
      const bool is_function = symbol.type == STT_FUNC && file.machine != EM_CUDA;
      if ((symbol.type != STT_OBJECT && symbol.type != kCudaObject && !is_function) ||
          symbol.section == SHN_UNDEF || symbol.section >= file.sections.size() ||
          symbol.name.ends_with(".kd") || symbol.name.starts_with("__hip_cuid") ||
          file.sections[symbol.section].name.starts_with(".nv.shared")) {
        continue;
      }
      const auto& section = file.sections[symbol.section];
      const auto content = section.bytes.substr(
          std::min<std::uint64_t>(symbol.value - section.address, section.bytes.size()),
          symbol.size);
      const bool is_private = symbol.name.starts_with("__unnamed_") || contains(symbol.name, "$");
      symbols[(is_private ? "strings" : common_name(symbol.name)) +
              (image.target.empty() ? "" : " for " + image.target)]
          .insert(hash_value(std::pair(
              is_function ? without_amd_offsets(content) : std::string(content), symbol.size)));
    }
  }
  return symbols;
}

void note_ptx(std::string_view bytes, Comparison& result) {
  visit_images(bytes, {std::not_fn(is_machine_code),
                       [&](const std::string& target, std::string_view /*text*/) {
                         if (!is_machine_code(target)) {
                           add_once(result.uncompared, "the PTX for " + target);
                         }
                       }});
}

/// Whether each exported symbol is weak.
std::map<std::string, bool> exports_of(std::string_view bytes) {
  std::map<std::string, bool> exports;
  const ElfFile file = parse_elf(bytes);
  for (const auto& symbol : file.dynamic_symbols) {
    if (symbol.section != SHN_UNDEF && symbol.binding != STB_LOCAL) {
      exports[symbol.name] = symbol.binding != STB_GLOBAL;
    }
  }
  return exports;
}

}  // namespace

std::string common_name(const std::string& symbol) {
  std::string name = demangle(symbol.substr(
      symbol.starts_with("__nv_static_") ? std::min(symbol.find("__Z") + 1, symbol.size()) : 0));
  for (const std::string_view mark :
       {"_GLOBAL__N_", "_INTERNAL_", "_kjit", ".static.", ".intern."}) {
    for (auto at = name.find(mark); at != std::string::npos; at = name.find(mark, at)) {
      auto end = at + mark.size();
      while (end < name.size() && is_word(name[end])) {
        ++end;
      }
      name.erase(at, end - at);
    }
  }
  return name;
}

Comparison compare_builds(std::string_view fast, std::string_view plain) {
  Comparison result;
  if (!fast.starts_with(ELFMAG)) {
    if (fast != plain) {
      result.differences.emplace_back("the files differ");
    }
    return result;
  }
  Kernels expected = kernels_of(plain);
  result.kernels = expected.size();
  for (const auto& [name, bodies] : kernels_of(fast)) {
    const auto other = expected.extract(name);
    if (!other) {
      result.differences.push_back(fmt::format("the kernel {} is not in the plain build", name));
    } else if (other.mapped() != bodies) {
      result.differences.push_back(fmt::format("the machine code of {} differs", name));
    }
  }
  for (const auto& kernel : expected) {
    result.differences.push_back(
        fmt::format("the kernel {} is only in the plain build", kernel.first));
  }

  const Kernels plain_symbols = device_symbols_of(plain);
  for (const auto& [name, contents] : device_symbols_of(fast)) {
    // Inlining decides which functions and constants are left.
    if (const auto other = plain_symbols.find(name);
        other != plain_symbols.end() && other->second != contents &&
        std::ranges::none_of(result.differences,
                             [&](const auto& said) { return contains(said, name); })) {
      result.differences.push_back(fmt::format("on the device, {} differs", name));
    }
  }
  if (fast != plain) {
    note_ptx(fast, result);
  }
  const auto fast_exports = exports_of(fast);
  const auto plain_exports = exports_of(plain);
  result.symbols = plain_exports.size();
  for (const auto& [own, other, where] : {std::tuple(&fast_exports, &plain_exports, "not"),
                                          {&plain_exports, &fast_exports, "only"}}) {
    for (const auto& [name, is_weak] : *own) {
      if (other->contains(name)) {
        continue;
      }
      result.weak_differences += is_weak ? 1 : 0;
      if (!is_weak) {
        result.differences.push_back(
            fmt::format("the symbol {} is {} in the plain build", demangle(name), where));
      }
    }
  }
  return result;
}

}  // namespace kjit
