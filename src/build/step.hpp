#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/lock.hpp"
#include "build/order.hpp"

namespace kjit {

/// What ninja runs for each edge. Returns the exit status.
int serve_edge(const std::string& edge, const Environment& environment);

/// Carries out one order: takes the goals' locks, looks again, runs the programs, and publishes.
/// It never waits for a lock.
class Step {
 public:
  /// Programs are stopped when the socket `lifeline` closes.
  Step(const Order& order, int lifeline);
  Report run();

 private:
  using Indices = std::vector<std::size_t>;

  /// The keys under which others can find a goal by its preprocessed text.
  struct Twins {
    Key identical;
    /// For sources that differ in comments and the like, where the compiler has nothing to say.
    std::optional<Key> equivalent;
  };

  void compile(Indices open);
  void compile_triton(const Indices& open);
  void link();
  void generate();
  void render();

  /// Publishes the goals that the store has under their preprocessed text, and leaves the others.
  Indices take_twins(const Indices& open, const Strings& passes, const Reads& reads);
  /// What the compile's programs have read so far.
  [[nodiscard]] Reads compile_reads() const;
  [[nodiscard]] Reads as_logical(Reads reads) const;
  void compile_failed(const Indices& open, const Error& error, bool preprocessed);
  /// Stores which groups to try in place of merged sources that do not compile.
  void split_sources(const Error& error, bool preprocessed);
  [[nodiscard]] std::vector<Strings> variants_of(const Indices& goals) const;
  std::optional<Facts> facts_of_compile(const Reads& reads, const Indices& goals);

  /// Leaves the goals that are this step's to make.
  Indices claim();
  /// False, with the goals ended as changed, where the recorder cannot vouch for its facts.
  bool inputs_held(const Recorder& recorder, const Indices& goals);
  void publish(std::size_t goal, Entry entry, const Facts& facts, std::string_view payload);
  /// Ends the goal as failed or out of memory. Throws what is not the fault of the program.
  void fail(std::size_t goal, const Error& error);

  const Order& order_;
  const Action& action_;
  const Backend& backend_;
  Disk disk_;
  Store store_;
  Workspace workspace_;
  Locks locks_;
  std::int64_t start_ns_;
  Recorder recorder_;
  /// As the compiler gets them.
  Unit unit_;
  Toolchain toolchain_;
  std::map<std::size_t, Twins> twins_;
  /// Why the results hold for this build only.
  std::string unknown_;
  Report report_;
};

/// What a payload's bytes tell: size, checksum, and for a library what it needs.
Contents contents_of(std::string_view bytes, bool is_library);

}  // namespace kjit
