#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace kjit {

/// PTX from nvcc, from which single kernels can be cut with all that they refer to.
class PtxModule {
 public:
  struct Slice {
    std::string text;
    /// It calls a function that was not inlined. Such code depends on the function's other callers.
    bool has_function_body = false;
    /// The static variables of functions in it, which the optimiser folds when no one writes them.
    std::set<std::string> local_statics;
  };

  explicit PtxModule(std::string text);
  PtxModule(const PtxModule&) = delete;
  PtxModule& operator=(const PtxModule&) = delete;
  ~PtxModule() = default;

  [[nodiscard]] const std::string& text() const { return text_; }
  /// The symbol whose address a marker holds.
  [[nodiscard]] std::string marked_symbol(std::size_t marker) const;
  /// False where the module holds anything but functions and variables, such as line tables.
  [[nodiscard]] bool can_slice() const { return can_slice_; }
  /// The same text whatever else the module holds, unless it has a function body.
  [[nodiscard]] Slice slice(const Strings& symbols) const;
  /// The names of the dynamic shared arrays.
  [[nodiscard]] Strings dynamic_shared_arrays() const;

 private:
  struct Item {
    std::string_view text;
    std::string_view name;
    bool is_entry = false;
    bool is_function = false;
    bool has_body = false;
  };
  void add_item(std::string_view text);
  void reach(std::string_view name, std::set<std::string_view>& seen,
             std::vector<std::size_t>& order) const;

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

}  // namespace kjit
