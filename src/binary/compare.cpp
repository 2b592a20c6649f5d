#include "binary/compare.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "binary/images.hpp"
#include "binary/kernels.hpp"
#include "binary/normalized_code.hpp"
#include "util/hash.hpp"

namespace kjit::binary {
namespace {

/// The hashes of the bodies of each name. A template's kernel is in each unit that uses it, so a
/// name can have several.
using Kernels = std::map<std::string, std::set<Digest>>;

/// Hashes every kernel in the file. `indexing` gets the names of those that compute addresses of
/// constants.
Kernels kernels_of(std::string_view bytes, std::set<std::string>& indexing) {
  Kernels kernels;
  for (const auto& image : images_in(bytes)) {
    const ElfFile file = parse_elf(image.bytes);
    for (const auto& kernel : read_kernels(file)) {
      const auto symbol = std::ranges::find(file.symbols, kernel.symbol, &ElfFile::Symbol::name);
      const auto code =
          symbol == file.symbols.end() ? NormalizedCode{} : normalized_code(file, *symbol);
      const std::string name =
          common_name(kernel.symbol) + (image.target.empty() ? "" : " for " + image.target);
      kernels[name].insert(
          hash_value(std::tuple(code.bytes, kernel.registers, kernel.shared_bytes)));
      if (code.indexes_constants) {
        indexing.insert(name);
      }
    }
  }
  return kernels;
}

/// Hashes the device's variables with their initial values, and the functions that are not in a
/// kernel's code. Unnamed data has no stable name, so all of it shares one.
Kernels device_symbols_of(std::string_view bytes) {
  Kernels symbols;
  for (const auto& image : images_in(bytes)) {
    const ElfFile file = parse_elf(image.bytes);
    for (const auto& symbol : file.symbols) {
      const bool is_function = symbol.type == STT_FUNC && file.machine != EM_CUDA;
      if (is_function || is_device_variable(file, symbol)) {
        const std::string content = is_function ? normalized_code(file, symbol).bytes
                                                : std::string(content_of(file, symbol));
        symbols[(is_unnamed_data(symbol) ? "a string" : common_name(symbol.name)) +
                (image.target.empty() ? "" : " for " + image.target)]
            .insert(hash_value(std::pair(content, symbol.size)));
      }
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
  std::set<std::string> indexing;
  Kernels expected = kernels_of(plain, indexing);
  result.kernels = expected.size();
  for (const auto& [name, bodies] : kernels_of(fast, indexing)) {
    const auto other = expected.extract(name);
    if (!other) {
      result.differences.push_back(fmt::format("the kernel {} is not in the plain build", name));
    } else if (other.mapped() != bodies && indexing.contains(name)) {
      result.uncompared.push_back(name +
                                  ", whose code depends on where its __constant__ arrays lie");
    } else if (other.mapped() != bodies) {
      result.differences.push_back(fmt::format("the machine code of {} differs", name));
    }
  }
  for (const auto& [name, bodies] : expected) {
    result.differences.push_back(fmt::format("the kernel {} is only in the plain build", name));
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
      const bool is_missing = !other->contains(name);
      if (is_missing && is_weak) {
        ++result.weak_differences;
      } else if (is_missing) {
        result.differences.push_back(
            fmt::format("the symbol {} is {} in the plain build", demangle(name), where));
      }
    }
  }
  return result;
}

}  // namespace kjit::binary
