#include "compiler/hip/llvm_ir.hpp"

#include <fmt/format.h>

#include "compiler/stub.hpp"

namespace kjit::compiler {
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

/// Whether a global is in the module only because something refers to it.
bool is_on_demand(std::string_view name, std::string_view definition) {
  const auto words = split(definition.substr(0, name.size() + 40), " ");
  const auto linkage = words.size() < 3 ? "" : words[definition.starts_with('@') ? 2 : 1];
  return definition.starts_with("declare ") || name.starts_with("__oclc_") ||
         is_one_of(linkage, {"private", "internal", "linkonce", "linkonce_odr", "external",
                             "extern_weak", "available_externally"});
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
    if (item.starts_with("@llvm.used ") || item.starts_with("@llvm.compiler.used ")) {
      add_used(names[0], item);
    } else if (!names.empty() &&
               (has_body || item.starts_with('@') || item.starts_with("declare "))) {
      definitions_[order_.emplace_back(names[0])] = item;
      // A special global, such as the list of constructors, cannot be divided among variants.
      can_slice_ = can_slice_ && !item.starts_with("@llvm.");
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

void IrModule::add_used(std::string_view list, std::string_view definition) {
  const auto start = definition.find("] [") + 3;
  for (const auto member : split(definition.substr(start, definition.rfind(']') - start), ",")) {
    const auto names = globals_in(member);
    can_slice_ = can_slice_ && names.size() == 1;
    if (!names.empty()) {
      used_[list].emplace_back(names[0], trim(member));
    }
  }
}

bool IrModule::is_kernel(std::string_view name) const {
  const auto definition = definitions_.at(name);
  return definition.starts_with("define ") &&
         contains(definition.substr(0, definition.find('@')), " amdgpu_kernel ");
}

std::vector<Export> IrModule::exports() const {
  std::vector<Export> all;
  for (const auto name : order_) {
    if (const std::string symbol(name); is_kernel(name)) {
      all.push_back({symbol, true, template_of(symbol).empty()});
    }
  }
  // The optimiser drops any other variable that no code refers to.
  for (const auto& list : used_) {
    for (const auto& [name, text] : list.second) {
      if (!name.starts_with(kMarker)) {
        all.push_back({std::string(name), false, name.starts_with("__hip_cuid_")});
      }
    }
  }
  return all;
}

Symbols IrModule::reach(const Strings& symbols) const {
  Symbols seen(symbols.begin(), symbols.end());
  for (std::vector<std::string_view> pending(symbols.begin(), symbols.end()); !pending.empty();) {
    const auto found = definitions_.find(pending.back());
    pending.pop_back();
    std::ranges::copy_if(globals_in(found == definitions_.end() ? "" : found->second),
                         std::back_inserter(pending),
                         [&](std::string_view used) { return seen.emplace(used).second; });
  }
  return seen;
}

std::string IrModule::slice(const Symbols& kept, const Strings& kernels) const {
  std::vector<std::string_view> order;
  std::map<std::string_view, std::string> renamed;
  const auto take = [&](std::string_view name) -> const std::string& {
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
  for (const auto name : order_) {
    const std::string symbol(name);
    // Template instances are taken later, since their order in the module depends on the batch.
    if (template_of(symbol).empty() || (is_kernel(name) && !has(kernels, symbol))) {
      if (kept.contains(symbol) || (!is_kernel(name) && !name.starts_with(kMarker) &&
                                    !is_on_demand(name, definitions_.at(name)))) {
        take(name);
      }
    }
  }
  for (const auto& symbol : kernels) {
    take(symbol);
  }
  std::string text = head_;
  auto unreached = kept.begin();
  // `take` appends to `order` while this loop runs.
  for (std::size_t next = 0; next < order.size() || unreached != kept.end();) {
    if (next == order.size()) {
      take(*unreached++);
      continue;
    }
    const auto definition = order[next++];
    const char* done = definition.data();
    for (const auto name : globals_in(definition)) {
      text.append(done, name.data()).append(take(name));
      done = name.data() + name.size();
    }
    text.append(done, definition.data() + definition.size());
  }
  for (const auto& [list, members] : used_) {
    Strings own;
    for (const auto& [name, member] : members) {
      if (kept.contains(std::string(name))) {
        own.push_back(replace_all(member, fmt::format("@{}", name), "@" + take(name)));
      }
    }
    std::ranges::sort(own);
    text += fmt::format(
        "@{} = appending addrspace(1) global [{} x ptr] [{}], section \"llvm.metadata\"\n", list,
        own.size(), join(own, ", "));
  }
  return text + tail_;
}

}  // namespace kjit::compiler
