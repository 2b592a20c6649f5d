#include "spec/json_schema.hpp"

namespace kjit {

std::string_view manifest_json_schema() {
  return
#include "manifest.inc"
      ;
}

}  // namespace kjit
