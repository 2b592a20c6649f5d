#include "exec/compile_request.hpp"
#include "support.hpp"

namespace kjit {
namespace {

/// The step for one source in a directory, with no manifest and no compiler.
Step step_for(const TestDirectory& directory, const Strings& arguments,
              const Variables& variables = {}) {
  const exec::Identified tools;
  const Environment environment(variables);
  exec::CompileRequest request{tools, environment, directory.path(), {"-O3"}};
  for (const auto& argument : arguments) {
    request.arguments.push_back({argument});
  }
  request.sources = {{directory / "a.cpp", "", compiler::Language::cxx}};
  request.name = {"a.cpp", {"a"}};
  Disk disk;
  return exec::StepMaker(disk, "").compile(request);
}

Digest key_of(const Step& step) { return step.goals[0].key.digest(); }

TEST_CASE("A request's arguments stay in order, and replace the defaults that they set", "[exec]") {
  const TestDirectory directory;
  directory.write("a.cpp");
  CHECK(step_for(directory, {"-DB", "-UB", "-DA"}).unit.flags ==
        Strings{"-O3", "-DB", "-UB", "-DA"});
  CHECK(step_for(directory, {"-O1", "-O2"}).unit.flags == Strings{"-O1", "-O2"});
}

TEST_CASE("A request's key follows its source, arguments and environment, not its place",
          "[exec]") {
  const TestDirectory here;
  const TestDirectory there;
  here.write("a.cpp", "int a;");
  there.write("a.cpp", "int a;");
  const Digest key = key_of(step_for(here, {"-Iinclude"}));
  CHECK(key_of(step_for(there, {"-Iinclude"})) == key);
  CHECK(key_of(step_for(here, {"-Iinclude", "-DA"})) != key);
  CHECK(key_of(step_for(here, {"-Iinclude"}, {{"CPATH", there.path()}})) != key);
  there.write("a.cpp", "int b;");
  CHECK(key_of(step_for(there, {"-Iinclude"})) != key);
}

}  // namespace
}  // namespace kjit
