#include "build/step.hpp"

namespace kjit {

void Step::compile_triton(const Indices& /*open*/) {
  throw Error(Fault::usage, "'triton' is not supported by this version of kjit");
}

}  // namespace kjit
