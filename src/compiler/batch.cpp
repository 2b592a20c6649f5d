#include "compiler/batch.hpp"

#include <map>

#include "binary/kernels.hpp"
#include "compiler/messages.hpp"
#include "compiler/stub.hpp"

namespace kjit::compiler {
namespace {

/// Counts the uses of `word` after its first declaration with one of `attributes`. Returns nothing
/// if the text has no such declaration.
std::optional<std::size_t> count_uses(std::string_view text, std::string_view word,
                                      std::initializer_list<std::string_view> attributes) {
  std::optional<std::size_t> count;
  text = text.substr(0, text.find(kMarker));
  for (auto at = word.empty() ? std::string_view::npos : text.find(word);
       at != std::string_view::npos; at = text.find(word, at + 1)) {
    const auto end = at + word.size();
    if ((at > 0 && is_word(text[at - 1])) || (end < text.size() && is_word(text[end]))) {
      continue;
    }
    const auto start = text.find_last_of(";{}", at) + 1;
    if (count) {
      ++*count;
    } else if (contains_any(text.substr(start, at - start), attributes)) {
      count = 0;
    }
  }
  return count;
}

Symbols symbols_of(const std::vector<Export>& exports) {
  Symbols symbols;
  for (const auto& item : exports) {
    symbols.insert(item.symbol);
  }
  return symbols;
}

/// The exports that the sources have without any variant, if they can be told without a compile.
std::optional<Symbols> evident_exports(const Batch& batch, const Symbols& listed,
                                       const Symbols& reached) {
  // Only a mention after its definition can instantiate a template.
  std::map<std::string, bool> is_unused;
  Symbols own;
  for (const auto& [symbol, is_kernel, is_unconditional] : batch.exports) {
    // Device code names a kernel only by its address, which then shows in the code.
    if (is_unconditional || (is_kernel && !reached.contains(symbol))) {
      own.insert(symbol);
      continue;
    }
    const auto [known, is_new] = is_unused.try_emplace(template_of(symbol));
    if (is_new) {
      known->second = count_uses(batch.text, own_name(known->first), {"((global))"}) == 0;
    }
    if (!listed.contains(symbol) || !known->second) {
      return std::nullopt;
    }
  }
  return own;
}

}  // namespace

std::string template_of(const std::string& symbol) {
  const std::string name = replace_all(binary::demangle(symbol), "(anonymous namespace)", "");
  const auto open = name.find('<');
  if (open == std::string::npos || (name.find('(') < open && !symbol.starts_with("_ZZ"))) {
    return {};
  }
  const auto start = name.rfind(' ', open) + 1;
  return name.substr(start, open - start);
}

std::string_view own_name(std::string_view expression) {
  expression = trim(expression.substr(0, expression.find('<')));
  const auto start = std::ranges::find_if_not(expression.rbegin(), expression.rend(), is_word);
  return expression.substr(static_cast<std::size_t>(expression.rend() - start));
}

std::vector<std::optional<Symbols>> exports_alone(const Batch& batch) {
  const Symbols all = symbols_of(batch.exports);
  if (batch.kernels.size() == 1) {
    return {all};
  }
  Symbols listed;
  Symbols reached;
  std::vector<Symbols> reaches;
  for (const auto& kernels : batch.kernels) {
    listed.insert(kernels.begin(), kernels.end());
    const Symbols& own = reaches.emplace_back(batch.reach(kernels));
    reached.insert(own.begin(), own.end());
  }
  const auto evident = evident_exports(batch, listed, reached);
  const Symbols bare = evident ? *evident : symbols_of(batch.bare_exports());
  std::vector<std::optional<Symbols>> result(batch.kernels.size(), bare);
  for (const auto& symbol : all) {
    // A use that was optimised away leaves its variable behind, with no trace of the variant that
    // used it. But if the variable's template is used in only one place, a variant that reaches
    // another instance of it cannot have used this one too.
    const std::string own_template = template_of(symbol);
    const bool is_traceable =
        !bare.contains(symbol) && !listed.contains(symbol) && reached.contains(symbol) &&
        count_uses(batch.text, own_name(own_template), {"((device))", "((constant))"}) == 1;
    for (std::size_t i = 0; i < result.size() && !bare.contains(symbol); ++i) {
      auto& own = result[i];
      if (own && reaches[i].contains(symbol)) {
        own->insert(symbol);
        continue;
      }
      const auto is_sibling = [&](const std::string& other) {
        return all.contains(other) && template_of(other) == own_template;
      };
      if (!listed.contains(symbol) &&
          !(is_traceable && std::ranges::any_of(reaches[i], is_sibling))) {
        own.reset();
      }
    }
  }
  return result;
}

}  // namespace kjit::compiler
