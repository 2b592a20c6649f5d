#pragma once

#include <functional>
#include <unordered_map>

#include "compiler/flags.hpp"
#include "exec/step.hpp"
#include "exec/toolchains.hpp"

namespace kjit::exec {

/// A source as the compiler will find it: on disk, or among the request's generated files.
struct SourceFile {
  /// The absolute path on disk. For a generated file, the path of its template, or empty.
  std::string path;
  /// Its name among the generated files, if it is there.
  std::string generated;
  compiler::Language language = compiler::Language::gpu;
  Archs archs;
  Texts flags;
  /// How many earlier sources of the same link have the same name and flags.
  std::size_t namesakes = 0;

  [[nodiscard]] std::string name() const;
};

/// What a step is called: in messages, for clear-cache, and from one build to the next.
struct StepName {
  std::string label;
  Strings names;
  cache::History::Name history;
};

/// One call of a compiler. It knows no manifest.
struct CompileRequest {
  const Identified& tools;
  const Environment& environment;
  /// Where relative paths start.
  std::string directory;
  /// Arguments that come first, and are left out where another sets the same thing.
  Strings defaults;
  /// Pairs of -I or -isystem and a path, which are no compiler's syntax.
  Texts include_directories;
  Texts arguments;
  /// Several sources are compiled as one unit.
  std::vector<SourceFile> sources;
  compiler::Unit::Product product = compiler::Unit::Product::object;
  StepName name;
  /// The name expressions to instantiate.
  Strings kernels;
  /// Identifiers that get a suffix in each of several sources.
  Strings apart;
  bool relocatable = false;
  bool plain = false;
  /// The object is for comparing its host code: unoptimised, with a section for each symbol.
  bool shows_host_code = false;
  /// Files that exist only in memory, and the directory that messages show them in.
  std::shared_ptr<const cache::Tree> tree;
  std::string tree_directory;
};

/// A step with one goal, whose key has its kind `what`, the host compiler and the environment.
Step new_step(const Identified& tools, Step::Kind kind, const std::string& what, StepName name);
/// Adds a field for each of the files, with the digest of its content.
void add_files(Key& key, const cache::Dependencies& files);
void add_flags(Key& key, compiler::Dialect dialect, const compiler::Flags& flags);
/// Where generated files lie when line tables are to name them.
std::string lasting_directory(const std::string& store, const cache::Tree& tree);

/// Turns compile requests into steps with their keys. It reads files, and starts nothing.
class StepMaker {
 public:
  /// `store` is the root of the writable store.
  StepMaker(Disk& disk, std::string store) : disk_(disk), store_(std::move(store)) {}

  /// The step for a request. Its goal lacks the id and lock, which a hit does not need.
  Step compile(const CompileRequest& request);
  /// The request's flags, with logical paths. `beside` are directories for quoted includes. The
  /// directories that the flags name are added to `paths`.
  compiler::Flags flags_of(const CompileRequest& request, PathMap& paths, const Strings& beside);
  /// Gives the step's goal its id and lock.
  void identify(Step& step);

 private:
  std::string text_of(const SourceFile& source, const cache::Tree* tree);
  const Strings& direct_includes(const Digest& content, const std::function<std::string()>& read);
  /// Whether a generated file includes one in that directory.
  bool includes_from(const cache::Tree* tree, const std::string& directory);
  std::string preamble(const SourceFile& source, const cache::Tree* tree,
                       const std::string& logical);

  Disk& disk_;
  std::string store_;
  std::unordered_map<Digest, Strings> includes_;
};

}  // namespace kjit::exec
