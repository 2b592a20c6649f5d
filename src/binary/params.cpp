#include "binary/params.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "binary/bytes.hpp"
#include "binary/sections.hpp"

namespace kjit {
namespace {

using Params = std::vector<KernelParam>;

[[noreturn]] void refuse_kernel(const std::string& symbol) {
  throw Error(Fault::failed, "the binary does not describe the parameters of " + symbol);
}

/// .nv.info.SYMBOL is a run of attributes: format, kind, and the value or its length.
Params cubin_params(std::string_view code, const std::string& symbol) {
  constexpr char kHasLength = 4;
  constexpr char kParam = 0x17;
  constexpr char kParamOfLongList = 0x45;
  const auto sections = sections_of(code);
  const auto section = std::ranges::find(sections, ".nv.info." + symbol, &SectionView::name);
  if (section == sections.end()) {
    refuse_kernel(symbol);
  }
  const auto info = section->bytes;
  Params params;
  for (std::size_t at = 0; at + 4 <= info.size(); at += 4) {
    if (info[at] != kHasLength) {
      continue;
    }
    if (info[at + 1] == kParam || info[at + 1] == kParamOfLongList) {
      const std::size_t ordinal = number_at<std::uint16_t>(info, at + 8);
      const auto bits = number_at<std::uint32_t>(info, at + 12);
      params.resize(std::max(params.size(), ordinal + 1));
      params[ordinal].size = info[at + 1] == kParam ? bits >> 18 : bits & 0xffff;
    }
    at += number_at<std::uint16_t>(info, at + 2);
  }
  return params;
}

Params hsaco_params(std::string_view code, const std::string& symbol) {
  constexpr std::uint32_t kMetadataNote = 32;
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  for (const auto& section : sections_of(code)) {
    const auto notes = section.type == SHT_NOTE ? section.bytes : "";
    for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto note = number_at<Elf64_Nhdr>(notes, at);
      const std::size_t start = at + sizeof note + padded(note.n_namesz);
      at = start + padded(note.n_descsz);
      if (note.n_type != kMetadataNote || start > notes.size()) {
        continue;
      }
      auto root = nlohmann::json::from_msgpack(notes.substr(start, note.n_descsz));
      for (auto& kernel : root["amdhsa.kernels"]) {
        if (kernel[".name"] != symbol) {
          continue;
        }
        Params params;
        for (const auto& argument : kernel[".args"]) {
          // The runtime fills in the hidden ones.
          if (const std::string kind = argument.at(".value_kind"); !kind.starts_with("hidden_")) {
            params.push_back({argument.at(".size"), kind == "global_buffer" ? "*" : ""});
          }
        }
        return params;
      }
    }
  }
  refuse_kernel(symbol);
}

/// From declarations such as `.param .u64 a` and `.param .align 4 .b8 b[24]`.
Params ptx_params(std::string_view code, const std::string& symbol) {
  constexpr std::string_view kEntry = ".entry";
  for (auto at = code.find(kEntry); at != std::string_view::npos; at = code.find(kEntry, at + 1)) {
    const auto head = code.substr(at, code.find_first_of("){", at) - at);
    const auto words = split(head, " \t\r\n(,");
    if (words.size() < 2 || words[1] != symbol) {
      continue;
    }
    Params params;
    for (const auto word : words) {
      if (word == ".param") {
        params.emplace_back();
      } else if (params.empty()) {
        continue;
      } else if (word.size() > 2 && word[0] == '.' && is_digit(word[2])) {
        params.back() = {parse_number(word.substr(2)).value_or(0) / 8,
                         word[1] == 'f' ? "fp" + std::string(word.substr(2)) : ""};
      } else if (word.ends_with(']')) {
        const auto count = split(word, "[]");
        params.back() = {params.back().size *
                         (count.empty() ? 0 : parse_number(count.back()).value_or(0))};
      }
    }
    return params;
  }
  refuse_kernel(symbol);
}

std::string type_named(std::string_view cxx) {
  if (cxx.ends_with(" restrict") || cxx.ends_with(" __restrict")) {
    cxx = cxx.substr(0, cxx.rfind(' '));
  }
  const bool is_pointer = cxx.ends_with('*');
  cxx.remove_suffix(is_pointer ? 1 : 0);
  cxx.remove_suffix(cxx.ends_with(" const") ? 6 : 0);
  constexpr std::pair<std::string_view, const char*> kTypes[] = {{"bool", "u1"},
                                                                 {"signed char", "i8"},
                                                                 {"unsigned char", "u8"},
                                                                 {"short", "i16"},
                                                                 {"unsigned short", "u16"},
                                                                 {"int", "i32"},
                                                                 {"unsigned int", "u32"},
                                                                 {"long", "i64"},
                                                                 {"long long", "i64"},
                                                                 {"unsigned long", "u64"},
                                                                 {"unsigned long long", "u64"},
                                                                 {"float", "fp32"},
                                                                 {"double", "fp64"},
                                                                 {"__half", "fp16"},
                                                                 {"_Float16", "fp16"},
                                                                 {"cutlass::half_t", "fp16"},
                                                                 {"__nv_bfloat16", "bf16"},
                                                                 {"__hip_bfloat16", "bf16"},
                                                                 {"cutlass::bfloat16_t", "bf16"}};
  std::string type = is_pointer ? "*" : "";
  for (const auto& [name, notation] : kTypes) {
    type += name == cxx ? notation : "";
  }
  return type;
}

struct Demangled {
  std::string name;
  Strings types;
};

/// Reads the demangled symbol from its end, where the parameter list is.
Demangled demangled_parts(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  const std::string_view text = demangled ? demangled.get() : "";
  Demangled signature;
  int depth = 0;
  bool in_list = true;
  std::size_t end = text.size() - 1;
  for (std::size_t i = text.size(); i-- > 0;) {
    const char c = text[i];
    depth += (c == ')' || c == '>' ? 1 : 0) - (c == '(' || c == '<' ? 1 : 0);
    if (in_list && (depth == 0 || (depth == 1 && c == ','))) {
      signature.types.insert(signature.types.begin(),
                             type_named(trim(text.substr(i + 1, end - i - 1))));
      end = i;
      in_list = depth > 0;
    } else if (depth == 0 && is_word(c)) {
      signature.name.insert(0, 1, c);
    } else if (!signature.name.empty()) {
      break;
    }
  }
  return signature;
}

}  // namespace

std::vector<KernelParam> read_params(std::string_view code, const std::string& symbol) {
  Params params;
  try {
    params = !code.starts_with(ELFMAG)                             ? ptx_params(code, symbol)
             : number_at<Elf64_Ehdr>(code, 0).e_machine == EM_CUDA ? cubin_params(code, symbol)
                                                                   : hsaco_params(code, symbol);
  } catch (const nlohmann::json::exception&) {
    refuse_kernel(symbol);
  }
  if (const auto types = demangled_parts(symbol).types; types.size() == params.size()) {
    for (std::size_t i = 0; i < types.size(); ++i) {
      params[i].type = types[i].empty() ? params[i].type : types[i];
    }
  }
  return params;
}

std::string bare_name(const std::string& symbol) {
  const std::string name = demangled_parts(symbol).name;
  return name.empty() ? symbol : name;
}

}  // namespace kjit
