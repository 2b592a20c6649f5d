#include "inspect/inspect.hpp"

#include "binaries.hpp"

namespace kjit {
namespace {

Subcommand describe_inspect() {
  const auto flags = std::make_shared<inspect::InspectOptions>();
  const auto where = std::make_shared<BinaryFlags>();
  Options options = where->options(*flags);
  append(options,
         {{"--stage", "STAGE", "Print source, preprocessed, ttir, ttgir, llir, ptx, sass or amdgcn",
           &flags->stage},
          {"--threads", "N", "The block size for the occupancy", &flags->threads},
          {"--dynamic-shared", "SIZE", "Dynamic shared memory for the occupancy",
           &flags->dynamic_shared},
          {"--diff", "", "Compare two directories or files, OLD and NEW", &flags->diff},
          {"--check", "", "With --diff: exit 1 on a regression", &flags->check},
          {"--fail-on", "LIST", "As --check, for these figures: registers=4,code_bytes=10%",
           &flags->fail_on}});
  return {
      "inspect",
      "Show what kernels cost, or a stage of their compile",
      {"kjit inspect gemm", "kjit inspect libfoo.so --arch sm_90a --json",
       "kjit inspect gemm_4096x2048 --stage ptx", "kjit inspect --diff old/aot new/aot --check"},
      options,
      [flags, where](const CommonOptions& common, Environment& environment) {
        inspect::Binaries binaries = where->open(common, environment);
        const inspect::Inspection result = inspect::inspect(binaries, *flags, common.json);
        print_result(result.text);
        if (result.error) {
          throw Error(*result.error);
        }
        return result.passes ? 0 : 1;
      }};
}

const Registration inspect_registration(50, describe_inspect);

}  // namespace
}  // namespace kjit
