#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/batch.hpp"
#include "util/text.hpp"

namespace kjit::compiler {

/// PTX from nvcc, from which single kernels can be cut with all that they refer to.
class PtxModule {
 public:
  explicit PtxModule(std::string text);
  PtxModule(const PtxModule&) = delete;
  PtxModule& operator=(const PtxModule&) = delete;

  [[nodiscard]] const std::string& text() const { return text_; }
  /// The symbol whose address a marker holds.
  [[nodiscard]] std::string marked_symbol(std::size_t marker) const;
  /// False where the module holds anything but functions and variables, such as line tables.
  [[nodiscard]] bool can_slice() const { return can_slice_; }
  [[nodiscard]] std::vector<Export> exports() const;
  /// Returns the given symbols and all that they refer to, directly or not.
  [[nodiscard]] Symbols reach(const Strings& symbols) const;
  /// These two tell whether the optimiser looks at all users of a symbol: for a function that was
  /// not inlined, and for a shared variable outside any kernel or a function's static variable.
  [[nodiscard]] bool is_function_body(const std::string& symbol) const;
  [[nodiscard]] bool is_optimised_variable(const std::string& symbol) const;
  /// The exports in `kept` and what they refer to, ordered and numbered as nvcc does it for a unit
  /// that instantiates `kernels`. The text does not depend on what else the module holds, unless it
  /// has a function body.
  [[nodiscard]] std::string slice(const Symbols& kept, const Strings& kernels) const;
  /// The names of the dynamic shared arrays.
  [[nodiscard]] Strings dynamic_shared_arrays() const;

 private:
  struct Item {
    std::string_view text;
    std::string_view name;
    bool is_entry = false;
    bool is_function = false;
    bool has_body = false;
    /// The other items that it names, in the order of first use.
    std::vector<std::string_view> uses;
  };
  void add_item(std::string_view text);
  /// Indices of items, in the module's order.
  [[nodiscard]] std::vector<std::size_t> items_of(const Symbols& symbols) const;

  std::string text_;
  /// The text without comments, which the views point into.
  std::string code_;
  std::string_view header_;
  std::vector<Item> items_;
  std::multimap<std::string_view, std::size_t> by_name_;
  bool can_slice_ = true;
};

/// The symbols of all kernels in PTX text.
Strings ptx_entries(std::string_view text);

}  // namespace kjit::compiler
