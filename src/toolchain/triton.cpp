#include "base/error.hpp"
#include "toolchain/backend.hpp"

namespace kjit {

const Backend& triton_backend(Vendor /*vendor*/) {
  throw Error(Fault::usage, "'triton' is not supported by this version of kjit");
}

}  // namespace kjit
