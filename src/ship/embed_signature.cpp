#include "ship/embed_signature.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace kjit {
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

int nesting_of(char c) {
  return contains("(<[{", {&c, 1}) ? 1 : contains(")>]}", {&c, 1}) ? -1 : 0;
}

/// What stands between the commas of the last pair of parentheses.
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

/// Words and stars. What stands in brackets stays with the word before it.
Strings type_words(std::string_view text) {
  Strings words{""};
  int depth = 0;
  for (const char c : text) {
    depth += nesting_of(c);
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

EmbedArgument sized_argument(const Parameter& parameter) {
  if (parameter.is_pointer) {
    return {"void*"};
  }
  const auto bytes = parameter.bytes;
  return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8
             ? EmbedArgument{fmt::format("$_value{}", bytes)}
             : EmbedArgument{"const void*", "", std::max(bytes, 1U)};
}

std::optional<EmbedArgument> declared_argument(std::string_view text, const Parameter& parameter) {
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
  EmbedArgument argument = sized_argument(parameter);
  if (stars > 0) {
    argument = {fmt::format("{}{}*", is_const ? "const " : "",
                            scalar && stars == 1 ? scalar->type : "void")};
  } else if (scalar) {
    argument = {scalar->type};
  }
  if ((stars > 0 && parameter.bytes != 8) ||
      (stars == 0 && scalar && scalar->bytes != parameter.bytes)) {
    return std::nullopt;
  }
  argument.name = name;
  argument.remark = (scalar && stars < 2) || spelling == "void*" ? "" : spelling;
  return argument;
}

EmbedArgument triton_argument(const nlohmann::json& given) {
  static const std::map<std::string, std::string> kTypes{
      {"i1", "bool"},      {"u1", "bool"},      {"i8", "int8_t"},     {"i16", "int16_t"},
      {"i32", "int32_t"},  {"i64", "int64_t"},  {"u8", "uint8_t"},    {"u16", "uint16_t"},
      {"u32", "uint32_t"}, {"u64", "uint64_t"}, {"fp16", "uint16_t"}, {"bf16", "uint16_t"},
      {"fp32", "float"},   {"fp64", "double"}};
  constexpr std::uint32_t kTensorMapBytes = 128;
  const std::string type = given.at("type");
  EmbedArgument argument{"void*", given.at("name")};
  if (type == "nvTmaDesc") {
    argument = {"const void*", argument.name, kTensorMapBytes, "CUtensorMap"};
  } else if (type.starts_with('*')) {
    argument.remark = type.substr(1) + "*";
  } else if (kTypes.contains(type)) {
    argument.type = kTypes.at(type);
    argument.remark = is_one_of(type, {"fp16", "bf16"}) ? "the bits of an " + type : "";
  } else {
    throw Error(Fault::failed, fmt::format("'{}' has the unknown type {}", argument.name, type));
  }
  argument.divisible_by = given.value("divisible_by", std::uint64_t{0});
  if (given.contains("equal_to")) {
    argument.equal_to = given["equal_to"].get<std::int64_t>();
  }
  return argument;
}

}  // namespace

Signature triton_signature(const Kernel& kernel) {
  try {
    const auto launch = nlohmann::json::parse(kernel.launch);
    Signature signature;
    for (const auto& argument : launch.at("arguments")) {
      if (argument.at("type") != "none") {
        signature.arguments.push_back(triton_argument(argument));
      }
    }
    FixedLaunch fixed{
        launch.at("num_warps").get<std::uint32_t>() * launch.at("warp_size").get<std::uint32_t>(),
        launch.at("shared_bytes"), launch.at("cluster"), launch.at("cooperative"),
        launch.at("pdl")};
    for (const auto& buffer : launch.at("scratch")) {
      fixed.scratch.emplace_back(buffer.at("bytes"), buffer.at("align"));
    }
    for (const auto& [name, value] : launch.at("constants").items()) {
      if (value.is_number_integer()) {
        fixed.constants[name] = value;
      }
    }
    signature.fixed = std::move(fixed);
    return signature;
  } catch (const std::exception& error) {
    throw Error(Fault::failed,
                fmt::format("cannot tell how to launch {}: {}", kernel.name, error.what()));
  }
}

std::optional<Signature> declared_signature(std::string_view declaration,
                                            const std::vector<Parameter>& parameters) {
  const auto pieces = listed_parameters(declaration);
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

Signature sized_signature(const std::vector<Parameter>& parameters) {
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

std::vector<Parameter> ptx_parameters(std::string_view ptx, const std::string& symbol) {
  const auto entry = std::min(ptx.find(".entry " + symbol + "("), ptx.size());
  const auto list = ptx.substr(entry, ptx.find(')', entry) - entry);
  std::vector<Parameter> parameters;
  // ".param .u64 NAME", or ".param .align 8 .b8 NAME[24]"
  for (const auto declaration : split(list, "(,")) {
    const auto words = split(declaration, " \t\r\n[]");
    const auto type = std::ranges::find_if(words, [](std::string_view word) {
      return word.size() > 2 && word[0] == '.' && parse_number(word.substr(2));
    });
    if (type != words.end()) {
      const auto count = parse_number(words.back()).value_or(1);
      parameters.push_back(
          {static_cast<std::uint32_t>(parse_number(type->substr(2)).value_or(0) / 8 * count)});
    }
  }
  return parameters;
}

}  // namespace kjit
