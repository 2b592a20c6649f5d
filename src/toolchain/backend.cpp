#include "toolchain/backend.hpp"

#include "toolchain/hip.hpp"
#include "toolchain/nvcc.hpp"

namespace kjit {

const Backend& backend_for(Vendor vendor) {
  static const Nvcc nvcc;
  static const Hip hip;
  return vendor == Vendor::cuda ? static_cast<const Backend&>(nvcc) : hip;
}

}  // namespace kjit
