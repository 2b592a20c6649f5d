#pragma once

#include <map>

#include "exec/compile_request.hpp"
#include "exec/protocol.hpp"
#include "util/temporary.hpp"

namespace kjit::exec {

/// One steady view of the files, the cache and the compilers, against which steps get their keys
/// and are looked up.
class View {
 public:
  View(compiler::ToolChoices tools, const cache::CachePlaces& cache, const Environment& variables);
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  /// The entry of a step's one goal, or null.
  std::shared_ptr<const cache::Stored> find(const Step& step);
  /// Looks at all files anew.
  void refresh();

  /// All that a worker needs for the step, without a build's options. The request is valid while
  /// the View lives.
  StepRequest request_for(const Step& step);
  /// Puts the generated files that the step's line tables name in their place, and returns that.
  std::string keep_sources(const Step& step);
  /// Runs a step with one goal in this process. With `impatient` it waits for no other process.
  Outcome run(Step step, bool impatient = false);
  /// The entry and payload of a step with one goal, from the store or else by running it. Throws
  /// with the compiler's log where the step fails.
  std::pair<Entry, std::string> make(const Step& step);

  const Environment& environment;
  Disk disk;
  cache::Store store;
  Toolchains toolchains;
  StepMaker maker;

 private:
  std::string python_;
  std::optional<Scratch> scratch_;
  /// The private copies of generated files.
  std::map<std::shared_ptr<const cache::Tree>, std::string> trees_;
};

}  // namespace kjit::exec
