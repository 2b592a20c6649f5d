#include "commands.hpp"
#include "exec/workers.hpp"

namespace kjit {
namespace {

Subcommand describe_step() {
  const auto edge = std::make_shared<std::string>();
  return {"step",
          "",
          {},
          {{"EDGE", "", "The id of a ninja edge", edge.get(), true}},
          [edge](const CommonOptions& /*common*/, Environment& environment) {
            return exec::run_worker(*edge, environment);
          }};
}

const Registration step_registration(1000, describe_step);

}  // namespace
}  // namespace kjit
