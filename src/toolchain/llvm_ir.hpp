#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace kjit {

/// Textual LLVM IR that no pass has touched yet. Kernels are cut from it before they are
/// optimised, so the code of one cannot depend on the others.
class IrModule {
 public:
  explicit IrModule(std::string text);
  IrModule(const IrModule&) = delete;
  IrModule& operator=(const IrModule&) = delete;
  ~IrModule() = default;

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::string marked_symbol(std::size_t marker) const;
  /// False where metadata refers to functions or variables, as debug information does.
  [[nodiscard]] bool can_slice() const { return can_slice_; }
  /// The kernels and what they refer to, in the order of first use.
  [[nodiscard]] std::string slice(const Strings& symbols) const;

 private:
  std::string text_;
  /// What stands before and after the definitions: types and comdats, attributes and metadata.
  std::string head_;
  std::string tail_;
  std::map<std::string_view, std::string_view> definitions_;
  bool can_slice_ = true;
};

}  // namespace kjit
