#include "embed/signature.hpp"

#include <fmt/format.h>

#include "util/error.hpp"

namespace kjit::embed {
namespace {

struct Scalar {
  std::string type;
  std::uint32_t bytes = 0;
};

/// The type that words such as "unsigned long int" spell, where C has it.
std::optional<Scalar> scalar_of(const Strings& words) {
  static const std::map<std::string, std::uint32_t> kNamed{
      {"float", 4},    {"double", 8},    {"bool", 1},     {"size_t", 8},  {"ptrdiff_t", 8},
      {"intptr_t", 8}, {"uintptr_t", 8}, {"int8_t", 1},   {"uint8_t", 1}, {"int16_t", 2},
      {"uint16_t", 2}, {"int32_t", 4},   {"uint32_t", 4}, {"int64_t", 8}, {"uint64_t", 8}};
  if (words.size() == 1) {
    const std::string name = words[0].substr(words[0].starts_with("std::") ? 5 : 0);
    if (const auto found = kNamed.find(name); found != kNamed.end()) {
      return Scalar{name, found->second};
    }
  }
  if (words.empty() || !std::ranges::all_of(words, [](const std::string& word) {
        return is_one_of(word, {"signed", "unsigned", "char", "short", "int", "long"});
      })) {
    return std::nullopt;
  }
  const std::string sign = has(words, "unsigned") ? "unsigned " : "";
  const auto longs = std::ranges::count(words, "long");
  return has(words, "char")    ? Scalar{(has(words, "signed") ? "signed " : sign) + "char", 1}
         : has(words, "short") ? Scalar{sign + "short", 2}
         : longs > 0           ? Scalar{sign + (longs > 1 ? "long long" : "long"), 8}
                               : Scalar{sign + "int", 4};
}

/// Splits a parameter's declaration into words and stars, without the qualifiers that do not affect
/// a launch. Text in brackets stays with the word before it.
Strings type_words(std::string_view text) {
  Strings words{""};
  int depth = 0;
  for (const char c : text) {
    depth += binary::nesting_of(c);
    if (depth == 0 && contains(" \t\r\n*&", {&c, 1})) {
      append(words, {c == '*' || c == '&' ? "*" : "", ""});
    } else {
      words.back() += c;
    }
  }
  std::erase_if(words, [](const std::string& word) {
    return word.starts_with("__attribute__") ||
           is_one_of(word, {"", "volatile", "struct", "class", "enum", "restrict", "__restrict",
                            "__restrict__", "__grid_constant__"});
  });
  return words;
}

Argument sized_argument(const binary::Parameter& parameter) {
  if (parameter.type == "*") {
    return {"void*"};
  }
  const auto bytes = parameter.size;
  return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8
             ? Argument{fmt::format("$_value{}", bytes)}
             : Argument{"const void*", "", std::max<std::size_t>(bytes, 1)};
}

std::optional<Argument> declared_argument(std::string_view text,
                                          const binary::Parameter& parameter) {
  Strings words = type_words(text.substr(0, text.find('=')));
  const auto first_star = std::ranges::find(words, "*");
  const bool is_const = std::find(words.begin(), first_star, "const") != first_star;
  std::erase(words, "const");
  if (!words.empty() && words.back().ends_with(']')) {
    words.back().erase(std::min(words.back().find('['), words.back().size()));
    words.insert(words.end() - 1, "*");
  }
  std::string name;
  if (words.size() > 1 && is_identifier(words.back()) && !scalar_of({words.back()})) {
    name = words.back();
    words.pop_back();
  }
  const std::string spelling = replace_all(join(words, " "), " *", "*");
  const auto stars = std::erase(words, "*");
  const auto scalar = scalar_of(words);
  Argument argument = sized_argument(parameter);
  if (stars > 0) {
    argument = {fmt::format("{}{}*", is_const ? "const " : "",
                            scalar && stars == 1 ? scalar->type : "void")};
  } else if (scalar) {
    argument = {scalar->type};
  }
  if ((stars > 0 && parameter.size != 8) ||
      (stars == 0 && scalar && scalar->bytes != parameter.size)) {
    return std::nullopt;
  }
  argument.name = name;
  argument.remark = (scalar && stars < 2) || spelling == "void*" ? "" : spelling;
  return argument;
}

Argument triton_argument(const binary::Parameter& given) {
  static const std::map<std::string, std::string> kTypes{
      {"i1", "bool"},      {"u1", "bool"},      {"i8", "int8_t"},     {"i16", "int16_t"},
      {"i32", "int32_t"},  {"i64", "int64_t"},  {"u8", "uint8_t"},    {"u16", "uint16_t"},
      {"u32", "uint32_t"}, {"u64", "uint64_t"}, {"fp16", "uint16_t"}, {"bf16", "uint16_t"},
      {"fp32", "float"},   {"fp64", "double"}};
  const std::string& type = given.type;
  Argument argument{"void*", given.name};
  if (type == "nvTmaDesc") {
    argument = {"const void*", argument.name, given.size, "CUtensorMap"};
  } else if (type.starts_with('*')) {
    argument.remark = type.substr(1) + "*";
  } else if (kTypes.contains(type)) {
    argument.type = kTypes.at(type);
    argument.remark = is_one_of(type, {"fp16", "bf16"}) ? "the bits of an " + type : "";
  } else {
    throw Error(Fault::failed, fmt::format("'{}' has the unknown type {}", argument.name, type));
  }
  argument.divisible_by = given.divisible_by;
  argument.equal_to = given.equal_to;
  return argument;
}

}  // namespace

Signature triton_signature(const binary::Kernel& kernel) {
  try {
    auto [parameters, fixed] = binary::parse_launch(kernel.launch);
    Signature signature{{}, std::move(fixed)};
    std::ranges::transform(parameters, std::back_inserter(signature.arguments), triton_argument);
    return signature;
  } catch (const std::exception& error) {
    throw Error(Fault::failed,
                fmt::format("cannot tell how to launch {}: {}", kernel.name, error.what()));
  }
}

std::optional<Signature> declared_signature(std::string_view declaration,
                                            const binary::Parameters& parameters) {
  const auto pieces = binary::listed_parameters(declaration);
  if (!pieces || pieces->size() != parameters.size()) {
    return std::nullopt;
  }
  Signature signature;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    auto argument = declared_argument((*pieces)[i], parameters[i]);
    if (!argument) {
      return std::nullopt;
    }
    signature.arguments.push_back(std::move(*argument));
  }
  return signature;
}

Signature sized_signature(const binary::Parameters& parameters) {
  Signature signature;
  std::ranges::transform(parameters, std::back_inserter(signature.arguments), sized_argument);
  return signature;
}

std::string_view find_declaration(std::string_view source, const std::string& name) {
  constexpr auto kNone = std::string_view::npos;
  for (auto at = source.find(name); at != kNone; at = source.find(name, at + 1)) {
    const auto open = source.find_first_not_of(" \t\r\n", at + name.size());
    if (at == 0 || is_word(source[at - 1]) || open == kNone || source[open] != '(') {
      continue;
    }
    const auto start = source.find_last_of(";{}", at) + 1;
    if (const auto head = source.substr(start, at - start); !contains(head, "((global))")) {
      continue;
    }
    int depth = 0;
    for (auto end = open; end < source.size(); ++end) {
      depth += source[end] == '(' ? 1 : source[end] == ')' ? -1 : 0;
      if (depth == 0) {
        return source.substr(at, end + 1 - at);
      }
    }
  }
  return {};
}

}  // namespace kjit::embed
