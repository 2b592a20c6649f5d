#include "commands.hpp"
#include "compiler/rtc/worker.hpp"
#include "util/error.hpp"

namespace kjit {
namespace {

Subcommand describe_rtc() {
  const auto arguments = std::make_shared<Strings>();
  return {"rtc",
          "",
          {},
          {{"ARGUMENT", "", "The vendor and its library", arguments.get()}},
          [arguments](const CommonOptions& /*common*/, Environment& environment) {
            if (arguments->size() != 2) {
              throw Error(Fault::usage, "this runs only within a build", "use `kjit build`");
            }
            return compiler::serve_rtc(arguments->front() == "rocm" ? Vendor::rocm : Vendor::cuda,
                                       arguments->back(), environment);
          }};
}

const Registration rtc_registration(101, describe_rtc);

}  // namespace
}  // namespace kjit
