#pragma once

#include <optional>
#include <string>
#include <vector>

#include "exec/protocol.hpp"
#include "util/lock.hpp"

namespace kjit::exec {

/// Carries out one StepRequest: takes the goals' locks, looks in the store again, runs the
/// programs, and publishes the entries. It never waits for a lock.
class StepRunner {
 public:
  /// Programs are stopped when the socket `lifeline` closes.
  StepRunner(const StepRequest& request, int lifeline);
  StepResult run();

 private:
  using Ending = Outcome::Ending;
  using Indices = std::vector<std::size_t>;

  /// The keys under which others can find a goal by its preprocessed text.
  struct PreprocessedKeys {
    Key identical;
    /// The key for sources that differ only in comments and layout, where the compiler printed
    /// nothing.
    std::optional<Key> equivalent;
  };

  void compile(Indices open);
  void compile_triton(const Indices& open);
  void link();
  void generate();
  void render();

  /// Publishes the goals that the store has under their preprocessed text, and leaves the others.
  Indices take_preprocessed_hits(const Indices& open, const Strings& passes,
                                 const compiler::Reads& reads);
  /// What the compile's programs have read so far.
  [[nodiscard]] compiler::Reads compile_reads() const;
  [[nodiscard]] compiler::Reads as_logical(compiler::Reads reads) const;
  void compile_failed(const Indices& open, const Error& error, bool preprocessed);
  /// Stores which groups to try in place of merged sources that do not compile.
  void split_sources(const Error& error, bool preprocessed);
  [[nodiscard]] std::vector<Strings> variants_of(const Indices& goals) const;
  std::optional<cache::Dependencies> deps_of_compile(const compiler::Reads& reads,
                                                     const Indices& goals);

  /// Takes the goals' locks, and returns the goals that are neither locked by others nor in the
  /// store.
  Indices claim();
  /// False, with the goals ended as changed, where the recorder cannot vouch for its dependencies.
  bool inputs_held(const compiler::Recorder& recorder, const Indices& goals);
  void publish(std::size_t goal, Entry entry, const cache::Dependencies& deps,
               std::string_view payload);
  /// Ends the goal as failed or out of memory. Throws what is not the fault of the program.
  void fail(std::size_t goal, const Error& error);

  const StepRequest& request_;
  const Step& step_;
  const compiler::Backend& backend_;
  Disk disk_;
  cache::Store store_;
  compiler::Workspace workspace_;
  Locks locks_;
  std::int64_t start_ns_;
  compiler::Recorder recorder_;
  /// The unit and toolchain as the compiler gets them, with real paths where line tables need
  /// those.
  compiler::Unit unit_;
  Toolchain toolchain_;
  std::map<std::size_t, PreprocessedKeys> preprocessed_keys_;
  /// Why the results hold for this build only.
  std::string unknown_;
  StepResult result_;
};

/// What a payload's bytes tell: size, checksum, and for a library what it needs.
aot::Contents contents_of(std::string_view bytes, bool is_library);

}  // namespace kjit::exec
