#include "toolchain/llvm_ir.hpp"

#include <fmt/format.h>

#include <set>

#include "toolchain/stub.hpp"

namespace kjit {
namespace {

/// The names after each @ that is outside a string.
std::vector<std::string_view> globals_in(std::string_view text) {
  std::vector<std::string_view> names;
  for (std::size_t i = text.find_first_of("@\""); i < text.size();
       i = text.find_first_of("@\"", i)) {
    const bool is_name = text[i] == '@';
    const std::size_t start = i += is_name ? 1 : 0;
    if (i < text.size() && text[i] == '"') {
      i = std::min(text.find('"', i + 1), text.size() - 1) + 1;
    } else {
      while (i < text.size() && (is_word(text[i]) || contains(".$-", text.substr(i, 1)))) {
        ++i;
      }
    }
    if (is_name) {
      names.push_back(text.substr(start, i - start));
    }
  }
  return names;
}

/// Private globals are told apart by a number that counts through the whole module.
bool is_numbered(std::string_view name, std::string_view definition) {
  const auto head = definition.substr(0, name.size() + 24);
  return contains(head, " private ") || (contains(head, " internal ") && contains(name, "."));
}

}  // namespace

IrModule::IrModule(std::string text) : text_(std::move(text)) {
  const std::string_view all = text_;
  for (std::size_t start = 0; start < all.size();) {
    const bool has_body = all.substr(start).starts_with("define ");
    const auto end =
        std::min(all.find(has_body ? "\n}\n" : "\n", start), all.size()) + (has_body ? 3 : 1);
    const auto item = all.substr(start, end - start);
    start = end;
    const auto names = globals_in(item.substr(0, item.find('\n')));
    if (!names.empty() && (has_body || item.starts_with('@') || item.starts_with("declare "))) {
      definitions_[names[0]] = item;
    } else if (!item.starts_with(';') && item != "\n") {
      can_slice_ = can_slice_ && names.empty() && !item.starts_with("!llvm.dbg.cu");
      (definitions_.empty() ? head_ : tail_).append(item);
    }
  }
}

std::string IrModule::marked_symbol(std::size_t marker) const {
  const auto found = definitions_.find(fmt::format("{}{}", kMarker, marker));
  const auto names = globals_in(found == definitions_.end() ? "" : found->second);
  return std::string(names.size() < 2 ? "" : names[1]);
}

std::string IrModule::slice(const Strings& symbols) const {
  std::vector<std::string_view> order;
  std::map<std::string_view, std::string> renamed;
  const auto reach = [&](std::string_view name) -> const std::string& {
    const auto [entry, is_new] = renamed.try_emplace(name, name);
    if (const auto found = is_new ? definitions_.find(name) : definitions_.end();
        found != definitions_.end()) {
      order.push_back(found->second);
      if (is_numbered(name, found->second)) {
        entry->second = fmt::format(".kjit.{}", order.size());
      }
    }
    return entry->second;
  };
  for (const auto& symbol : symbols) {
    reach(symbol);
  }
  std::string text = head_;
  // `order` grows on the way.
  for (std::size_t next = 0; next < order.size();) {
    const auto definition = order[next++];
    const char* done = definition.data();
    for (const auto name : globals_in(definition)) {
      text.append(done, name.data()).append(reach(name));
      done = name.data() + name.size();
    }
    text.append(done, definition.data() + definition.size());
  }
  return text + tail_;
}

}  // namespace kjit
