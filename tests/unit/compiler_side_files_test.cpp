#include "support.hpp"
#include "toolchain/flags.hpp"

namespace kjit {
namespace {

std::string refusal_of_flags(Dialect dialect, const Strings& flags) {
  const TestDirectory dir;
  const Toolchain toolchain;
  const Environment environment{Variables{}};
  Roots roots;
  Disk disk;
  return refusal([&] {
    FlagReader reader(dialect, dir.path(), toolchain, environment, roots, disk);
    reader.add(flags);
    reader.finish();
  });
}

TEST_CASE("A flag that writes a side file is refused, also behind a driver", "[compiler]") {
  const std::vector<std::pair<Dialect, Strings>> cases{
      {Dialect::nvcc, {"--keep"}},
      {Dialect::nvcc, {"-time", "times.csv"}},
      {Dialect::nvcc, {"-Xcompiler", "-Wall,-fstack-usage"}},
      {Dialect::gnu, {"-save-temps=obj"}},
      {Dialect::gnu, {"-Wa,-al=listing"}},
      {Dialect::gnu, {"-Xlinker", "-Map", "-Xlinker", "m.map"}}};
  for (const auto& [dialect, flags] : cases) {
    CHECK_THAT(refusal_of_flags(dialect, flags), ContainsSubstring("writes a side file"));
  }
}

}  // namespace
}  // namespace kjit
