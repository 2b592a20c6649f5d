#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "plan/pinned.hpp"
#include "plan/units.hpp"

namespace kjit {

/// A compile as someone could run it by hand, with real paths.
struct CompileCommand {
  std::string file;
  Strings arguments;
  KJIT_FIELDS(file, arguments)
};

/// How far the entries that exist go towards one artifact.
struct Resolution {
  /// The artifact's own entry; null until all else exists.
  std::shared_ptr<const Stored> product;
  /// Every entry that was used, the product too, and the roots that its logical paths are under.
  std::vector<std::pair<std::shared_ptr<const Stored>, Roots>> used;
  /// What can run now.
  std::vector<Action> wanted;

  /// These are known once the variant's files are made.
  std::shared_ptr<const Tree> tree;
  std::vector<CompileCommand> commands;
  /// The file names in each unit, for a variant with `unity`.
  std::vector<Strings> groups;
};

/// Looks for the entry of an action's one goal.
using Finder = std::function<std::shared_ptr<const Stored>(Action&)>;

/// An artifact's path in the AOT directory.
std::string artifact_path(const Variant& variant, const Mode& mode);
/// "cuda/NAME", or "cuda/NAME.sm_90a", in plain characters: what its log and the like are called.
std::string side_name(const std::string& artifact_path);
/// Where the output directory shows the files that were made for it, relative to that directory.
std::string generated_directory(const std::string& artifact_path);

/// Takes variants to actions. It only reads.
class Planner {
 public:
  Planner(std::string out, Toolchains& toolchains, Store& store, const Environment& environment,
          Disk& disk)
      : pinned(out, store, environment),
        out_(std::move(out)),
        toolchains_(toolchains),
        store_(store),
        maker_(environment, disk),
        environment_(environment),
        disk_(disk) {}

  Resolution resolve(const Variant& variant, const Mode& mode, const Finder& find);
  /// Gives the action's goal its id and lock.
  void identify(Action& action) { maker_.identify(action); }

  PinnedDirectories pinned;
  /// Libraries are for this machine alone, and find other libraries where the link did.
  bool stays_here = false;
  /// Objects are for comparing their host code: unoptimised, with a section for each symbol.
  bool shows_host_code = false;

 private:
  /// Null, with the action among those wanted, where there is no entry.
  std::shared_ptr<const Stored> need(Action action, const Finder& find, Resolution& resolution);
  std::optional<std::string> need_payload(Action action, const Finder& find,
                                          Resolution& resolution);
  std::optional<std::string> text_of(const Rendering& rendering, const Variant& variant,
                                     const Finder& find, Resolution& resolution);
  void make_files(Module& module, const Finder& find, Resolution& resolution);
  void add_objects(const Module& module, const std::vector<std::size_t>& members,
                   const Finder& find, Resolution& resolution,
                   std::vector<std::shared_ptr<const Stored>>& objects);

  std::string out_;
  Toolchains& toolchains_;
  Store& store_;
  ActionMaker maker_;
  const Environment& environment_;
  Disk& disk_;
};

}  // namespace kjit
