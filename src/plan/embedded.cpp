#include "plan/units.hpp"

namespace kjit {

Action ActionMaker::embed(const Module& /*module*/) {
  throw Error(Fault::usage, "'embed' is not supported by this version of kjit");
}

}  // namespace kjit
