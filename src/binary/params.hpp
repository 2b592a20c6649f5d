#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kjit {

struct KernelParam {
  std::size_t size = 0;
  /// In Triton's notation where the symbol tells: "i32", "fp32", "*fp16", or "*" for any other
  /// pointer. Empty for a struct and where nothing tells.
  std::string type;
};

/// The parameters that a caller passes to a kernel of a cubin, an hsaco or PTX text. Throws where
/// the code has no such kernel.
std::vector<KernelParam> read_params(std::string_view code, const std::string& symbol);
/// "gemm" for the symbol of `void kernels::gemm<64>(float*)`.
std::string bare_name(const std::string& symbol);

}  // namespace kjit
