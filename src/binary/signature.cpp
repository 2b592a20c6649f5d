#include "binary/signature.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "binary/metadata.hpp"
#include "binary/sections.hpp"
#include "util/error.hpp"

namespace kjit::binary {
namespace {

/// Reads a kernel's parameter sizes from its section .nv.info.SYMBOL.
Parameters cubin_parameters(std::string_view info) {
  std::map<std::uint32_t, std::uint32_t> sizes;
  for (const auto& [kind, value] : attributes_in(info)) {
    if (kind == Attribute::kparam_info || kind == Attribute::kparam_info_v2) {
      sizes[word_at(value, 1) & 0xffff] =
          kind == Attribute::kparam_info ? word_at(value, 2) >> 18 : word_at(value, 2) & 0xffff;
    }
  }
  return transformed(sizes, [](const auto& size) { return Parameter{size.second}; });
}

Parameters hsaco_parameters(const nlohmann::json& kernel) {
  Parameters parameters;
  for (const auto& argument : kernel.value(".args", nlohmann::json::array())) {
    // The HIP runtime fills in the hidden ones.
    if (const std::string kind = argument.value(".value_kind", ""); !kind.starts_with("hidden_")) {
      parameters.push_back({number_in(argument, ".size"), kind == "global_buffer" ? "*" : ""});
    }
  }
  return parameters;
}

/// Reads parameters from the words of PTX declarations, such as `.param .u64 a` and `.param .align
/// 4 .b8 b[24]`.
Parameters ptx_parameters(const std::vector<std::string_view>& words) {
  Parameters parameters;
  for (const auto word : words) {
    if (word == ".param") {
      parameters.emplace_back();
    } else if (parameters.empty()) {
      continue;
    } else if (word.size() > 2 && word[0] == '.' && is_digit(word[2])) {
      parameters.back() = {parse_number(word.substr(2)).value_or(0) / 8,
                           word[1] == 'f' ? "fp" + std::string(word.substr(2)) : ""};
    } else if (word.ends_with(']')) {
      const auto count = split(word, "[]");
      parameters.back() = {parameters.back().size *
                           (count.empty() ? 0 : parse_number(count.back()).value_or(0))};
    }
  }
  return parameters;
}

std::size_t size_of_triton_type(const std::string& type) {
  return type.starts_with('*') || is_one_of(type, {"i64", "u64", "fp64"}) ? 8
         : is_one_of(type, {"i32", "u32", "fp32"})                        ? 4
         : is_one_of(type, {"i16", "u16", "fp16", "bf16"})                ? 2
         : is_one_of(type, {"i1", "u1", "i8", "u8"})                      ? 1
         : type == "nvTmaDesc"                                            ? 128
                                                                          : 0;
}

std::string type_named(std::string_view cxx) {
  if (cxx.ends_with(" restrict") || cxx.ends_with(" __restrict")) {
    cxx = cxx.substr(0, cxx.rfind(' '));
  }
  const bool is_pointer = cxx.ends_with('*');
  cxx.remove_suffix(is_pointer ? 1 : 0);
  cxx.remove_suffix(cxx.ends_with(" const") ? 6 : 0);
  const std::vector<std::pair<const char*, std::vector<std::string_view>>> spellings{
      {"u1", {"bool"}},
      {"i8", {"signed char"}},
      {"u8", {"unsigned char"}},
      {"i16", {"short"}},
      {"u16", {"unsigned short"}},
      {"i32", {"int"}},
      {"u32", {"unsigned int"}},
      {"i64", {"long", "long long"}},
      {"u64", {"unsigned long", "unsigned long long"}},
      {"fp32", {"float"}},
      {"fp64", {"double"}},
      {"fp16", {"__half", "_Float16", "cutlass::half_t"}},
      {"bf16", {"__nv_bfloat16", "__hip_bfloat16", "cutlass::bfloat16_t"}}};
  std::string type = is_pointer ? "*" : "";
  for (const auto& [notation, names] : spellings) {
    type += has(names, cxx) ? notation : "";
  }
  return type;
}

}  // namespace

ParametersBySymbol read_parameters(std::string_view code) {
  ParametersBySymbol all;
  if (!code.starts_with(ELFMAG)) {
    constexpr std::string_view kEntry = ".entry";
    for (auto at = code.find(kEntry); at != std::string_view::npos;
         at = code.find(kEntry, at + 1)) {
      const auto words = split(code.substr(at, code.find_first_of("){", at) - at), " \t\r\n(,");
      if (words.size() > 1) {
        all.emplace(words[1], ptx_parameters(words));
      }
    }
  }
  constexpr std::string_view kInfo = ".nv.info.";
  for (const auto& section : sections_of(code)) {
    if (section.name.starts_with(kInfo)) {
      all.emplace(section.name.substr(kInfo.size()), cubin_parameters(section.bytes));
    } else if (section.type == SHT_NOTE) {
      visit_hsaco_kernels(
          section.bytes, [&](const nlohmann::json& kernel, const std::string& /*target*/) {
            all.emplace(kernel.at(".name").get<std::string>(), hsaco_parameters(kernel));
          });
    }
  }
  return all;
}

KernelSignature parse_launch(const std::string& launch) {
  constexpr std::uint64_t kOne = 1;
  const auto root = nlohmann::json::parse(launch);
  Parameters parameters;
  for (const auto& argument : root.at("arguments")) {
    if (const std::string type = argument.at("type"); type != "none") {
      parameters.push_back({size_of_triton_type(type), type, argument.at("name"),
                            std::max(argument.value("divisible_by", kOne), kOne)});
      if (argument.contains("equal_to")) {
        parameters.back().equal_to = argument["equal_to"].get<std::int64_t>();
      }
    }
  }
  TritonLaunch triton{
      root.at("num_warps").get<std::uint32_t>() * root.at("warp_size").get<std::uint32_t>(),
      root.at("shared_bytes"), root.at("cluster"), root.value("cooperative", false),
      root.value("pdl", false)};
  for (const auto& scratch : root.at("scratch")) {
    triton.scratch.push_back(
        {scratch.at("bytes"), std::max(scratch.at("align").get<std::uint64_t>(), kOne)});
  }
  const auto constants = root.value("constants", nlohmann::json::object());
  for (const auto& [name, value] : constants.items()) {
    if (value.is_number_integer()) {
      triton.constants[name] = value;
    }
  }
  return {std::move(parameters), std::move(triton)};
}

KernelSignature read_signature(const Kernel& kernel, const ParametersBySymbol& code) {
  const auto found = code.find(kernel.symbol);
  if (found == code.end()) {
    throw Error(Fault::failed, "the binary does not describe the parameters of " + kernel.symbol);
  }
  const std::size_t taken = found->second.size();
  KernelSignature signature{found->second};
  if (kernel.launch.empty()) {
    const Strings types = listed_parameters(demangle(kernel.symbol)).value_or(Strings{});
    for (std::size_t i = 0; types.size() == taken && i < taken; ++i) {
      if (const std::string type = type_named(types[i]); !type.empty()) {
        signature.parameters[i].type = type;
      }
    }
    return signature;
  }
  try {
    signature = parse_launch(kernel.launch);
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::failed,
                fmt::format("the launch of {} is damaged: {}", kernel.name, error.what()));
  }
  std::size_t passed = signature.triton->scratch.size();
  for (const auto& parameter : signature.parameters) {
    if (parameter.size == 0) {
      throw Error(Fault::failed,
                  fmt::format("libkjit cannot pass an argument of type '{}'", parameter.type));
    }
    passed += parameter.equal_to ? 0 : 1;
  }
  if (passed != taken) {
    throw Error(Fault::failed,
                fmt::format("the launch of {} passes {} arguments, and its code takes {}",
                            kernel.name, passed, taken));
  }
  return signature;
}

int nesting_of(char c) {
  return contains("(<[{", {&c, 1}) ? 1 : contains(")>]}", {&c, 1}) ? -1 : 0;
}

std::optional<Strings> listed_parameters(std::string_view declaration) {
  declaration = trim(declaration);
  Strings pieces;
  std::size_t end = declaration.size() - 1;
  int depth = 0;
  for (std::size_t at = declaration.size(); declaration.ends_with(')') && at-- > 0;) {
    depth -= nesting_of(declaration[at]);
    if (depth == 0 || (depth == 1 && declaration[at] == ',')) {
      pieces.emplace(pieces.begin(), trim(declaration.substr(at + 1, end - at - 1)));
      end = at;
    }
    if (depth == 0) {
      return pieces.size() == 1 && is_one_of(pieces[0], {"", "void"}) ? Strings{} : pieces;
    }
  }
  return std::nullopt;
}

std::string bare_name(const std::string& symbol) {
  const std::string text = demangle(symbol);
  std::string name;
  int depth = 0;
  for (auto c = text.rbegin(); text != symbol && c != text.rend(); ++c) {
    depth -= nesting_of(*c);
    if (depth == 0 && is_word(*c)) {
      name.insert(0, 1, *c);
    } else if (!name.empty()) {
      break;
    }
  }
  return name.empty() ? symbol : name;
}

}  // namespace kjit::binary
