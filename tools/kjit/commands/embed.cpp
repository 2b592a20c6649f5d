#include "binaries.hpp"
#include "embed/files.hpp"

namespace kjit {
namespace {

Subcommand describe_embed() {
  const auto flags = std::make_shared<embed::EmbedOptions>();
  const auto where = std::make_shared<BinaryFlags>();
  Options options = where->options(*flags);
  append(options,
         {{"-o,--output", "PATH", "Writes PATH.c and PATH.h; default: OUT/embed/kernels",
           &flags->output},
          {"--prefix", "NAME", "Starts the C names; default: the file's name", &flags->prefix},
          {"--signature", "TEXT", "A kernel's types, as 'scale(const float* x, int n)'",
           &flags->signatures},
          {"--data", "WHERE", "inline, or file (PATH.c.bin); default: inline up to 16 MiB",
           &flags->data}});
  return {
      "embed",
      "Write C source that holds binaries, with a launcher for each kernel",
      {"kjit embed 'gemm_*' -o src/kernels", "kjit embed --aot dist/aot --arch sm_90a -o kernels",
       "kjit embed tuned.hsaco --signature 'tuned(float* x, int n)' -o tuned"},
      options,
      [flags, where](const CommonOptions& common, Environment& environment) {
        inspect::Binaries binaries = where->open(common, environment);
        print_result(embed::write_embedding(binaries, *flags, common.out, common.json));
        return 0;
      }};
}

const Registration embed_registration(55, describe_embed);

}  // namespace
}  // namespace kjit
