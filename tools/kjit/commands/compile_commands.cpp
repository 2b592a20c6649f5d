#include <nlohmann/json.hpp>

#include "build/ownership.hpp"
#include "common.hpp"
#include "driver/database.hpp"
#include "util/path.hpp"

namespace kjit {
namespace {

struct DatabaseFlags {
  Request request;
  bool exact = false;
};

int database_command(const CommonOptions& common, const DatabaseFlags& flags,
                     Environment& environment) {
  const driver::Database database =
      driver::make_database(flags.request, common.archs, common.out,
                            cache_from(common, environment), flags.exact, environment);
  const std::string file = path::join(common.out, build::kDatabaseFile);
  print_result(flags.exact ? database.text
                           : (common.json ? aot::dump_json({{"path", file}}) : file) + "\n");
  return database.is_complete ? 0 : 1;
}

Subcommand describe_database() {
  const auto flags = std::make_shared<DatabaseFlags>();
  Options options{{"SPEC", "", "Manifest files; without any, those of the last build",
                   &flags->request.manifests},
                  {"--exact", "", "Print the real compilers' commands instead", &flags->exact}};
  append(options, selection_options(flags->request));
  return {"compile-commands",
          "Write compile_commands.json for an editor, without compiling",
          {"kjit compile-commands specs/*.json --arch sm_90a",
           "kjit compile-commands --exact > commands.json"},
          options,
          run_with(flags, database_command)};
}

const Registration database_registration(56, describe_database);

}  // namespace
}  // namespace kjit
