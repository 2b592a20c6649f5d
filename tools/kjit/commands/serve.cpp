#include "jit/serve.hpp"

#include "common.hpp"

namespace kjit {
namespace {

struct ServeFlags {
  Request request;
  std::string jobs;
  Strings aot;
};

Subcommand describe_serve() {
  const auto flags = std::make_shared<ServeFlags>();
  Options options{
      {"-j,--jobs", "N", "Compiles at once (MAX_JOBS, or by CPUs and memory)", &flags->jobs},
      {"--spec", "FILE", "A manifest for requests that name none", &flags->request.manifests},
      {"--aot", "DIR", "An AOT directory for requests that name none", &flags->aot}};
  append(options, compile_options(flags->request));
  std::erase_if(options, [](const Option& option) { return option.names == "--split-archs"; });
  return {
      "serve",
      "Answer lookups, one line of JSON each, until the input ends",
      {R"(echo '{"id": 1, "name": "gemm", "params": {"n": 512}}' | kjit serve --spec gemm.json)"},
      options,
      [flags](const CommonOptions& common, Environment& environment) {
        jit::serve({flags->request, common.archs, flags->jobs, flags->aot},
                   {cache_from(common, environment), flags->request.tools,
                    jit::on_demand_options(environment), environment});
        return 0;
      }};
}

const Registration serve_registration(80, describe_serve);

}  // namespace
}  // namespace kjit
