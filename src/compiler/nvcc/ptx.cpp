#include "compiler/nvcc/ptx.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "compiler/stub.hpp"

namespace kjit::compiler {
namespace {

bool is_name_letter(char c) { return is_word(c) || c == '$'; }

/// Calls `visit` with each identifier that is no directive, register or number.
template <class Visit>
void for_each_name(std::string_view text, const Visit& visit) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!is_name_letter(text[i])) {
      continue;
    }
    const std::size_t start = i;
    while (i < text.size() && is_name_letter(text[i])) {
      ++i;
    }
    if (!is_digit(text[start]) &&
        (start == 0 || (text[start - 1] != '.' && text[start - 1] != '%'))) {
      visit(text.substr(start, i - start));
    }
  }
}

std::string_view first_name(std::string_view text) {
  std::string_view first;
  for_each_name(text, [&](std::string_view name) { first = first.empty() ? name : first; });
  return first;
}

std::string ptx_without_comments(std::string_view text) {
  std::string code;
  code.reserve(text.size());
  for (std::size_t i = 0; i < text.size();) {
    const auto next = std::min(text.find_first_of("/\"", i), text.size());
    code.append(text.substr(i, next - i));
    const auto rest = text.substr(next);
    std::size_t length = 1;
    if (rest.starts_with("//")) {
      length = rest.find('\n');
    } else if (rest.starts_with("/*")) {
      length = std::min(rest.find("*/", 2), rest.size()) + 2;
    } else {
      length = rest.starts_with('"') ? std::min(rest.find('"', 1), rest.size()) + 1 : 1;
      code.append(rest.substr(0, length));
    }
    i = next + std::min(length, rest.size());
  }
  return code;
}

/// The stem of a variable that nvcc numbers through the whole module, or nothing.
std::string_view numbered_stem(std::string_view name) {
  return name.starts_with("$str") ? "$str" : name.starts_with("__unnamed_") ? "__unnamed_" : "";
}

/// Renumbers, in the order of the text, the names that the compiler numbers through the module.
std::string renumbered(std::string_view text) {
  std::string result;
  std::unordered_map<std::string_view, std::size_t> numbers;
  std::map<std::string_view, std::size_t> counts{{"__unnamed_", 1}};
  const char* done = text.data();
  for_each_name(text, [&](std::string_view name) {
    for (const std::string_view stem :
         {"$str", "__unnamed_", "__local_depot", "prototype_", "$L_"}) {
      if (name.starts_with(stem) && (stem[0] == '$' || parse_number(name.substr(stem.size())))) {
        const auto [entry, is_new] = numbers.try_emplace(name, counts[stem]);
        counts[stem] += is_new ? 1 : 0;
        result.append(done, name.data()).append(stem);
        if (stem != "$str" || entry->second > 0) {
          result.append(stem == "$str" ? "$" : "").append(std::to_string(entry->second));
        }
        done = name.data() + name.size();
      }
    }
  });
  return result.append(done, text.data() + text.size());
}

/// Sorts the members of each non-empty group by rank, within the positions that the group has in
/// `order`.
template <class Group, class Rank>
void sort_in_groups(std::vector<std::size_t>& order, const Group& group_of, const Rank& rank_of) {
  std::map<std::string, std::vector<std::size_t>> groups;
  for (std::size_t position = 0; position < order.size(); ++position) {
    groups[group_of(order[position])].push_back(position);
  }
  groups.erase("");
  for (const auto& [name, positions] : groups) {
    std::vector<std::size_t> members;
    for (const auto position : positions) {
      members.push_back(order[position]);
    }
    std::ranges::stable_sort(members, {}, rank_of);
    for (std::size_t i = 0; i < positions.size(); ++i) {
      order[positions[i]] = members[i];
    }
  }
}

/// Instances of templates stand in the order of their instantiation, namespace by namespace.
std::string group_of_instance(std::string_view symbol) {
  const std::string name = template_of(std::string(symbol));
  return name.empty() ? "" : "in " + name.substr(0, name.size() - own_name(name).size());
}

}  // namespace

PtxModule::PtxModule(std::string text)
    : text_(std::move(text)), code_(ptx_without_comments(text_)) {
  const std::string_view code = code_;
  std::size_t start = std::min(code.find('\n', code.find(".address_size")), code.size());
  header_ = trim(code.substr(0, start));
  int depth = 0;
  for (auto at = code.find_first_of("{};", start); at != std::string_view::npos;
       at = code.find_first_of("{};", at + 1)) {
    depth += code[at] == '{' ? 1 : code[at] == '}' ? -1 : 0;
    // A variable's initialiser closes before its semicolon.
    if (depth == 0 && code.substr(at, 2) != "};") {
      add_item(trim(code.substr(start, at + 1 - start)));
      start = at + 1;
    }
  }
  for (auto& item : items_) {
    for_each_name(item.text, [&](std::string_view name) {
      if (name != item.name && by_name_.contains(name)) {
        add_once(item.uses, name);
      }
    });
  }
  can_slice_ = can_slice_ && !items_.empty() && trim(code.substr(start)).empty();
}

void PtxModule::add_item(std::string_view text) {
  auto head = text.substr(0, text.find_first_of("{;="));
  const auto words = split(head.substr(0, head.find('(')), " \t\n");
  Item item{text, {}, has(words, ".entry"), has(words, ".func"), text.ends_with('}')};
  if (item.is_function && words.back() == ".func") {
    head.remove_prefix(std::min(head.find(')'), head.size()));
  }
  item.name = first_name(head);
  const bool is_variable = has(words, ".global") || has(words, ".const") || has(words, ".shared");
  const bool is_known = (item.is_entry || item.is_function || is_variable) &&
                        !has(words, ".file") && !contains(text, ".loc\t");
  can_slice_ &= is_known && !item.name.empty() && (!item.has_body || contains(text, "\n{"));
  by_name_.emplace(item.name, items_.size());
  items_.push_back(item);
}

std::string PtxModule::marked_symbol(std::size_t marker) const {
  const std::string own = fmt::format("{}{}", kMarker, marker);
  const auto found = by_name_.find(fmt::format("_ZN12kjit_markers{}{}EPPv", own.size(), own));
  const bool has_use = found != by_name_.end() && !items_[found->second].uses.empty();
  return std::string(has_use ? items_[found->second].uses[0] : "");
}

std::vector<Export> PtxModule::exports() const {
  std::vector<Export> all;
  Symbols used;
  for (const auto& item : items_) {
    used.insert(item.uses.begin(), item.uses.end());
  }
  for (const auto& item : items_) {
    const std::string name(item.name);
    const bool is_private = !numbered_stem(name).empty() || name.starts_with("_ZZ") ||
                            name.starts_with("__cudart_") || contains(name, "$");
    const bool is_variable = !item.is_entry && !item.is_function &&
                             !item.text.starts_with(".extern") && !item.text.starts_with(".shared");
    if (item.is_entry ? item.has_body && !contains(name, kMarker)
                      : is_variable && !(is_private && used.contains(name))) {
      all.push_back({name, item.is_entry, !is_private && template_of(name).empty()});
    }
  }
  return all;
}

Symbols PtxModule::reach(const Strings& symbols) const {
  Symbols seen(symbols.begin(), symbols.end());
  for (std::vector<std::string_view> pending(symbols.begin(), symbols.end()); !pending.empty();) {
    const auto [first, last] = by_name_.equal_range(pending.back());
    pending.pop_back();
    for (auto item = first; item != last; ++item) {
      std::ranges::copy_if(items_[item->second].uses, std::back_inserter(pending),
                           [&](std::string_view used) { return seen.emplace(used).second; });
    }
  }
  return seen;
}

std::vector<std::size_t> PtxModule::items_of(const Symbols& symbols) const {
  std::vector<std::size_t> indices;
  for (const auto& symbol : symbols) {
    const auto [first, last] = by_name_.equal_range(symbol);
    for (auto item = first; item != last; ++item) {
      indices.push_back(item->second);
    }
  }
  std::ranges::sort(indices);
  return indices;
}

bool PtxModule::is_function_body(const std::string& symbol) const {
  return std::ranges::any_of(items_of({symbol}), [&](std::size_t index) {
    return items_[index].is_function && items_[index].has_body;
  });
}

bool PtxModule::is_optimised_variable(const std::string& symbol) const {
  return std::ranges::any_of(items_of({symbol}), [&](std::size_t index) {
    const Item& item = items_[index];
    return item.text.starts_with(".shared") ||
           (symbol.starts_with("_ZZ") && !item.is_entry && !item.is_function);
  });
}

std::string PtxModule::slice(const Symbols& kept, const Strings& kernels) const {
  const Symbols reached = reach({kept.begin(), kept.end()});
  std::vector<std::size_t> order = items_of(reached);
  const bool has_function_body =
      std::ranges::any_of(reached, [&](const auto& symbol) { return is_function_body(symbol); });
  if (!has_function_body) {
    sort_in_groups(
        order,
        [&](std::size_t i) {
          return items_[i].is_entry && items_[i].has_body ? group_of_instance(items_[i].name) : "";
        },
        [&](std::size_t i) {
          const auto listed = std::ranges::find(kernels, items_[i].name);
          return listed == kernels.end() ? 0 : listed - kernels.begin() + 1;
        });
  }
  std::map<std::string_view, std::size_t> first_uses;
  for (const auto index : order) {
    for (const auto used : items_[index].uses) {
      first_uses.try_emplace(used, first_uses.size() + 1);
    }
  }
  // A kernel is declared ahead only where its address is taken.
  std::erase_if(order, [&](std::size_t i) {
    return items_[i].is_entry && !items_[i].has_body && !first_uses.contains(items_[i].name);
  });
  if (!has_function_body) {
    sort_in_groups(
        order,
        [&](std::size_t i) {
          const Item& item = items_[i];
          const std::string stem(numbered_stem(item.name));
          return item.is_entry || !first_uses.contains(item.name) ? ""
                 : item.is_function                               ? "function"
                 : !stem.empty()                                  ? stem
                 : item.text.starts_with(".extern")               ? "dynamic shared array"
                 : item.name.starts_with("__cudart_")             ? "table"
                                                                  : group_of_instance(item.name);
        },
        [&](std::size_t i) { return first_uses[items_[i].name]; });
  }
  std::string text = fmt::format("{}\n", header_);
  for (const auto index : order) {
    text.append(items_[index].text).append("\n");
  }
  return has_function_body ? text : renumbered(text);
}

Strings PtxModule::dynamic_shared_arrays() const {
  Strings names;
  for (const auto& item : items_) {
    if (item.text.starts_with(".extern .shared")) {
      names.emplace_back(item.name);
    }
  }
  return names;
}

Strings ptx_entries(std::string_view text) {
  Strings symbols;
  const std::string code = ptx_without_comments(text);
  for (const auto line : lines(code)) {
    if (contains(line, ".entry ")) {
      add_once(symbols, std::string(first_name(line_after(line, ".entry "))));
    }
  }
  return symbols;
}

}  // namespace kjit::compiler
