#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "aot/artifact.hpp"
#include "plan/module.hpp"
#include "plan/pinned.hpp"

namespace kjit::plan {

/// A compile as someone could run it by hand, with real paths.
struct CompileCommand {
  std::string file;
  Strings arguments;
  KJIT_FIELDS(file, arguments)
};

/// How far the entries that exist go towards one artifact.
struct Resolution {
  /// The artifact's own entry; null until all else exists.
  std::shared_ptr<const cache::Stored> product;
  /// Every entry that was used, the product too, and the roots that its logical paths are under.
  std::vector<std::pair<std::shared_ptr<const cache::Stored>, PathMap>> used;
  /// What can run now.
  std::vector<Step> wanted;

  /// These are known once the variant's files are made.
  std::shared_ptr<const cache::Tree> tree;
  std::vector<CompileCommand> commands;
  /// The file names in each unit, for a variant with `unity`.
  std::vector<Strings> groups;
};

/// Looks for the entry of a step's one goal.
using Finder = std::function<std::shared_ptr<const cache::Stored>(Step&)>;

/// An artifact's path in the AOT directory; empty for a skipped variant.
std::string artifact_path(const Variant& variant, const Mode& mode);
/// "cuda/NAME", or "cuda/NAME.sm_90a", in plain characters: what its log and the like are called.
std::string side_name(const std::string& artifact_path);
/// Where the output directory shows the files that were made for it, relative to that directory.
std::string generated_directory(const std::string& artifact_path);

/// With the variant's names and targets, and nothing of a file.
Artifact describe(const Variant& variant, const Mode& mode);

/// Takes the variants of a request to steps. It only reads.
class Planner : public exec::View {
 public:
  Planner(Request wanted, std::string out_directory, const cache::CachePlaces& cache,
          const Environment& variables)
      : exec::View(wanted.tools, cache, variables),
        request(std::move(wanted)),
        out(std::move(out_directory)),
        pinned(out, store, environment) {}

  Resolution resolve(const Variant& variant, const Mode& mode, const Finder& finder);
  /// In the request's mode, against the store.
  Resolution resolve(const Variant& variant);

  const Request request;
  const std::string out;
  PinnedDirectories pinned;
  /// Libraries are for this machine alone, and find other libraries where the link did.
  bool stays_here = false;
  /// Objects are for comparing their host code: unoptimised, with a section for each symbol.
  bool shows_host_code = false;

 private:
  /// Null, with the step among those wanted, where there is no entry.
  std::shared_ptr<const cache::Stored> need(Step step, const Finder& finder,
                                            Resolution& resolution);
  std::optional<std::string> need_payload(Step step, const Finder& finder, Resolution& resolution);
  std::optional<std::string> text_of(const spec::Rendering& rendering, const Variant& variant,
                                     const Finder& finder, Resolution& resolution);
  void make_files(Module& module, const Finder& finder, Resolution& resolution);
  void add_objects(const Module& module, const std::vector<std::size_t>& members,
                   const Finder& finder, Resolution& resolution,
                   std::vector<std::shared_ptr<const cache::Stored>>& objects);
};

}  // namespace kjit::plan
