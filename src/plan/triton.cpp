#include "plan/units.hpp"

namespace kjit {

Action ActionMaker::triton(const Module& /*module*/) {
  throw Error(Fault::usage, "'triton' is not supported by this version of kjit");
}

}  // namespace kjit
