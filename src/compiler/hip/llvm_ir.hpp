#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/batch.hpp"
#include "util/text.hpp"

namespace kjit::compiler {

/// Textual LLVM IR that no pass has touched yet. Kernels are cut from it before they are
/// optimised, so the code of one cannot depend on the others.
class IrModule {
 public:
  explicit IrModule(std::string text);
  IrModule(const IrModule&) = delete;
  IrModule& operator=(const IrModule&) = delete;

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::string marked_symbol(std::size_t marker) const;
  /// False where metadata refers to functions or variables, as debug information does.
  [[nodiscard]] bool can_slice() const { return can_slice_; }
  [[nodiscard]] std::vector<Export> exports() const;
  /// Returns the given symbols and all that they refer to, directly or not.
  [[nodiscard]] Symbols reach(const Strings& symbols) const;
  /// The module with no exports but those in `kept`, ordered as for a unit that instantiates
  /// `kernels`. The text does not depend on what else the module holds.
  [[nodiscard]] std::string slice(const Symbols& kept, const Strings& kernels) const;

 private:
  void add_used(std::string_view list, std::string_view definition);
  [[nodiscard]] bool is_kernel(std::string_view name) const;

  std::string text_;
  /// What stands before and after the definitions: types and comdats, attributes and metadata.
  std::string head_;
  std::string tail_;
  std::map<std::string_view, std::string_view> definitions_;
  /// The names of `definitions_`, in the module's order.
  std::vector<std::string_view> order_;
  /// The members of the lists llvm.used and llvm.compiler.used, each with its text, by list.
  std::map<std::string_view, std::vector<std::pair<std::string_view, std::string_view>>> used_;
  bool can_slice_ = true;
};

}  // namespace kjit::compiler
