#include "init/init.hpp"

#include "common.hpp"

namespace kjit {
namespace {

Subcommand describe_init() {
  const auto flags = std::make_shared<init::InitOptions>();
  return {"init",
          "Write a manifest for existing sources, or a small project to start from",
          {"kjit init", "kjit init src/*.cu --name my_kernels", "kjit init kernels --device",
           "kjit init --from build/compile_commands.json"},
          {{"PATH", "", "Sources, or directories of them; default: this directory", &flags->paths},
           {"--from", "FILE", "Take sources and flags from a compile_commands.json", &flags->from},
           {"-o,--output", "FILE", "The manifest (kjit.json); - prints it", &flags->output},
           {"--name", "NAME", "The spec's name", &flags->name},
           {"--each", "", "A library for each GPU source", &flags->each},
           {"--device", "", "A cubin or hsaco for each GPU source", &flags->device},
           {"--starter", "", "The small project, even where there are sources", &flags->starter},
           {"--force", "", "Replace files that exist", &flags->force}},
          [flags](const CommonOptions& common, Environment& environment) {
            print_result(init::init_project(*flags, common.archs, common.json, environment));
            return 0;
          }};
}

const Registration init_registration(5, describe_init);

}  // namespace
}  // namespace kjit
