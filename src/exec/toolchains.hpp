#pragma once

#include <map>
#include <string>

#include "cache/local/store.hpp"
#include "compiler/toolchain.hpp"

namespace kjit::exec {

/// A toolchain, and the fields by which keys name it.
struct Identified {
  Toolchain toolchain;
  std::string gpu_identity;
  std::string host_identity;
  std::string variables;
};

/// The variables as quoted NAME=VALUE words, which is how a key holds them.
std::string format_variables(const Variables& variables);

/// Finds each vendor's toolchain when it is first needed. What the compilers said of themselves is
/// kept in the store, so that a build with nothing to do starts no process.
class Toolchains {
 public:
  Toolchains(compiler::ToolChoices choices, const Environment& environment, cache::Store& store,
             Disk& disk)
      : choices_(std::move(choices)), environment_(environment), store_(store), disk_(disk) {}

  const Identified& of(Vendor vendor, compiler::Engine engine);
  /// Throws Fault::usage for an architecture that the toolchain does not have.
  void check(const Archs& archs, compiler::Engine engine);
  /// The entries that hold the probes.
  [[nodiscard]] const Strings& entries() const { return entries_; }

 private:
  Toolchain probe(const compiler::Location& location);

  compiler::ToolChoices choices_;
  const Environment& environment_;
  cache::Store& store_;
  Disk& disk_;
  std::map<std::pair<Vendor, compiler::Engine>, Identified> found_;
  Strings entries_;
};

}  // namespace kjit::exec
