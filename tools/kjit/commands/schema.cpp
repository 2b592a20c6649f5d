#include "spec/schema.hpp"

#include "common.hpp"

namespace kjit {
namespace {

Subcommand describe_schema() {
  return {"schema",
          "Print the JSON Schema of manifests, for an editor",
          {"kjit schema > kjit.schema.json"},
          {},
          [](const CommonOptions& /*common*/, Environment& /*environment*/) {
            print_result(spec::manifest_json_schema());
            return 0;
          }};
}

const Registration schema_registration(57, describe_schema);

}  // namespace
}  // namespace kjit
