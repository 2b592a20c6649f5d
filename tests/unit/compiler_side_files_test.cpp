#include "compiler/flags.hpp"
#include "support.hpp"

namespace kjit {
namespace {

std::string refusal_of_flags(compiler::Dialect dialect, const Strings& flags) {
  const TestDirectory dir;
  const Toolchain toolchain;
  const Environment environment{Variables{}};
  PathMap paths;
  Disk disk;
  return refusal([&] {
    compiler::FlagReader reader(dialect, dir.path(), toolchain, environment, paths, disk);
    reader.add(flags);
    reader.finish();
  });
}

TEST_CASE("A flag that writes a side file is refused, also behind a driver", "[compiler]") {
  const std::vector<std::pair<compiler::Dialect, Strings>> cases{
      {compiler::Dialect::nvcc, {"--keep"}},
      {compiler::Dialect::nvcc, {"-time", "times.csv"}},
      {compiler::Dialect::nvcc, {"-Xcompiler", "-Wall,-fstack-usage"}},
      {compiler::Dialect::gnu, {"-save-temps=obj"}},
      {compiler::Dialect::gnu, {"-Wa,-al=listing"}},
      {compiler::Dialect::gnu, {"-Xlinker", "-Map", "-Xlinker", "m.map"}}};
  for (const auto& [dialect, flags] : cases) {
    CHECK_THAT(refusal_of_flags(dialect, flags), ContainsSubstring("writes a side file"));
  }
}

}  // namespace
}  // namespace kjit
