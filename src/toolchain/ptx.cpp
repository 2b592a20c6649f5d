#include "toolchain/ptx.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "toolchain/stub.hpp"

namespace kjit {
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

/// Renumbers, by first use, the names that the compiler numbers through the whole module.
std::string renumbered(std::string_view text) {
  std::string result;
  std::unordered_map<std::string_view, std::size_t> numbers;
  std::map<std::string_view, std::size_t> counts;
  const char* done = text.data();
  for_each_name(text, [&](std::string_view name) {
    for (const std::string_view stem :
         {"$str", "__unnamed_", "__local_depot", "prototype_", "$L_"}) {
      if (name.starts_with(stem) && (stem[0] == '$' || parse_number(name.substr(stem.size())))) {
        const auto [entry, is_new] = numbers.try_emplace(name, counts[stem]);
        counts[stem] += is_new ? 1 : 0;
        result.append(done, name.data())
            .append(stem)
            .append(stem == "$str" ? "$" : "")
            .append(std::to_string(entry->second));
        done = name.data() + name.size();
      }
    }
  });
  return result.append(done, text.data() + text.size());
}

/// nvcc declares a shared variable inside a kernel if no other kernel uses it. This puts all of
/// them there, in an order that does not depend on other kernels.
std::string with_shared_variables(std::string_view entry, std::string_view name, Strings borrowed) {
  const auto body = entry.find("\n{") + 2;
  Strings own;
  std::string rest;
  for (const auto line : lines(entry.substr(body))) {
    if (line.starts_with("\t.shared .align ") && line.ends_with(';') &&
        first_name(line).starts_with("_Z")) {
      (contains(line, name.substr(name.starts_with("_Z") ? 2 : 0)) ? own : borrowed)
          .emplace_back(trim(line));
    } else if (!trim(line).empty()) {
      rest.append(line).append("\n");
    }
  }
  std::ranges::sort(borrowed, {}, first_name);
  append(borrowed, own);
  return fmt::format("{}\n{}\n{}", entry.substr(0, body), join(borrowed, "\n"), rest);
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
  can_slice_ =
      can_slice_ && is_known && !item.name.empty() && (!item.has_body || contains(text, "\n{"));
  by_name_.emplace(item.name, items_.size());
  items_.push_back(item);
}

std::string PtxModule::marked_symbol(std::size_t marker) const {
  return std::string(first_name(line_after(code_, fmt::format(" {}{} = ", kMarker, marker))));
}

void PtxModule::reach(std::string_view name, std::set<std::string_view>& seen,
                      std::vector<std::size_t>& order) const {
  const auto [first, last] = by_name_.equal_range(name);
  if (first == last || !seen.insert(first->first).second) {
    return;
  }
  for (auto item = first; item != last; ++item) {
    for_each_name(items_[item->second].text,
                  [&](std::string_view used) { reach(used, seen, order); });
  }
  for (auto item = first; item != last; ++item) {
    order.push_back(item->second);
  }
}

PtxModule::Slice PtxModule::slice(const Strings& symbols) const {
  std::set<std::string_view> seen;
  std::vector<std::size_t> order;
  for (const auto& symbol : symbols) {
    reach(symbol, seen, order);
  }
  Slice slice{fmt::format("{}\n", header_)};
  std::size_t entries = 0;
  for (const auto index : order) {
    const Item& item = items_[index];
    slice.has_function_body = slice.has_function_body || (item.is_function && item.has_body);
    entries += item.is_entry && item.has_body ? 1 : 0;
    if (item.name.starts_with("_ZZ") && contains(item.text.substr(0, 20), ".global")) {
      slice.local_statics.emplace(item.name);
    }
  }
  if (slice.has_function_body) {
    std::ranges::sort(order);
    for (const auto index : order) {
      slice.text.append(items_[index].text).append("\n");
    }
    return slice;
  }

  std::map<std::string_view, std::vector<std::size_t>> users;
  for (const auto index : entries > 0 ? order : std::vector<std::size_t>{}) {
    for_each_name(items_[index].text, [&](std::string_view used) {
      if (used != items_[index].name && seen.contains(used)) {
        add_once(users[used], index);
      }
    });
  }
  std::map<std::size_t, Strings> borrowed;
  for (const auto index : order) {
    const Item& item = items_[index];
    const auto& its_users = users[item.name];
    if (item.text.starts_with(".shared ") && its_users.size() == 1 &&
        items_[its_users[0]].is_entry) {
      borrowed[its_users[0]].emplace_back(item.text);
    } else if (item.is_entry && item.has_body) {
      slice.text += with_shared_variables(item.text, item.name, borrowed[index]);
    } else if (!item.is_entry) {
      slice.text.append(item.text).append("\n");
    }
  }
  slice.text = renumbered(slice.text);
  return slice;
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

}  // namespace kjit
