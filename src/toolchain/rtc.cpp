#include "base/error.hpp"
#include "toolchain/backend.hpp"

namespace kjit {

const Backend& rtc_backend(Vendor /*vendor*/) {
  throw Error(Fault::usage, "'rtc' is not supported by this version of kjit");
}

}  // namespace kjit
