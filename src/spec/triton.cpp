#include "spec/recipe.hpp"
#include "spec/schema.hpp"

namespace kjit {

void check_triton(const Node& node) {
  node.refuse("'triton' is not supported by this version of kjit");
}

void RecipeReader::read_triton(const Node& fields, const Scope& /*scope*/, Variant& /*variant*/) {
  check_triton(fields);
}

}  // namespace kjit
