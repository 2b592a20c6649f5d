#include "ship/merge.hpp"

#include <fmt/format.h>

#include "common.hpp"
#include "report/status.hpp"
#include "util/path.hpp"
#include "util/progress.hpp"
#include "util/quantity.hpp"

namespace kjit {
namespace {

int merge_command(const CommonOptions& common, const Strings& directories,
                  const Environment& /*environment*/) {
  std::optional<Progress> progress(std::in_place);
  progress->doing("merging");
  const aot::Index index = ship::merge_directories(directories, path::absolute(common.out));
  progress.reset();
  report::Status status;
  for (const auto& artifact : index.artifacts) {
    status.rows.push_back({artifact, build::State::ready, "aot", "merged"});
  }
  print_result(common.json ? report::format_json(status)
                           : fmt::format("{} from {} in {}/aot\n",
                                         plural(index.artifacts.size(), "artifact"),
                                         plural(directories.size(), "part"), common.out));
  return 0;
}

Subcommand describe_merge() {
  const auto directories = std::make_shared<Strings>();
  return {"merge",
          "Join the AOT directories of shards into OUT/aot",
          {"kjit merge shard-1 shard-2 shard-3 shard-4 --out kjit-out"},
          {{"DIR", "", "AOT directories, or the output directories that hold them",
            directories.get(), true}},
          run_with(directories, merge_command)};
}

const Registration merge_registration(70, describe_merge);

}  // namespace
}  // namespace kjit
