#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/action.hpp"
#include "plan/request.hpp"
#include "plan/toolchains.hpp"
#include "toolchain/flags.hpp"

namespace kjit {

/// A source as the compiler will find it: on disk, or in the variant's tree.
struct Input {
  /// On disk, absolute. For a file in the tree, its template, or empty.
  std::string path;
  /// Its name in the tree, if it is there.
  std::string generated;
  Language language = Language::gpu;
  Archs archs;
  Texts flags;
  /// How many earlier sources of the variant have the same name and flags.
  std::size_t namesakes = 0;

  [[nodiscard]] std::string name() const;
};

/// A variant whose files have all been made.
struct Module {
  const Variant& variant;
  Mode mode;
  const Identified& tools;
  std::shared_ptr<const Tree> tree;
  /// Where the output directory shows the tree.
  std::string tree_directory;
  std::vector<Input> inputs;
  bool relocatable = false;
  /// For the headers of the spec's `prebuilt` directories.
  Strings pinned_directories;
  /// The root of the writable store.
  std::string store;
  /// Its library is loaded from the cache, and not shipped.
  bool stays_here = false;
  bool shows_host_code = false;
};

/// Where the files that were made for a variant lie when line tables are to name them.
std::string lasting_directory(const std::string& store, const Tree& tree);

/// An action with one goal, whose key has its kind `what`, the host compiler and the environment.
/// `detail` tells it from the module's other actions.
Action start_action(const Module& module, Action::Kind kind, const std::string& what,
                    const std::string& detail);

/// Works out compile and link actions with their keys. It reads files, and starts nothing.
class ActionMaker {
 public:
  ActionMaker(const Environment& environment, Disk& disk)
      : environment_(environment), disk_(disk) {}

  /// Of the inputs with these indices, as one unit. The goal lacks its id and lock.
  Action compile(const Module& module, const std::vector<std::size_t>& members,
                 Unit::Product product);
  /// The device code of a Triton variant.
  Action triton(const Module& module);
  /// The object that holds the variant's embedded files.
  Action embed(const Module& module);
  Action link(const Module& module, const std::vector<std::shared_ptr<const Stored>>& objects);
  /// Gives the goal its id and lock, which a hit does not need.
  void identify(Action& action);
  /// Whether the GPU flags ask for relocatable device code.
  bool asks_for_device_linking(const Module& module);

 private:
  Flags read_flags(const Module& module, const std::vector<std::size_t>& members, Roots& roots,
                   const Strings& beside);
  std::string text_of(const Input& input, const Module& module);
  const Strings& direct_includes(const Digest& content, const std::function<std::string()>& read);
  /// Whether a file that was made for the module includes one in that directory.
  bool tree_includes_from(const Module& module, const std::string& directory);
  std::string preamble(const Input& input, const Module& module, const std::string& logical);

  const Environment& environment_;
  Disk& disk_;
  std::unordered_map<Digest, Strings> includes_;
};

}  // namespace kjit
