#pragma once

#include <functional>
#include <memory>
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
  StoredPtr product;
  /// Every entry that was used, the product too, each with the path map for its logical paths.
  std::vector<std::pair<StoredPtr, PathMap>> used;
  /// The steps whose entries are missing and whose inputs exist.
  std::vector<Step> wanted;

  /// The generated files and the compile commands, known once the variant's files are made.
  std::shared_ptr<const cache::Tree> tree;
  std::vector<CompileCommand> commands;
  /// The file names in each unit, for a variant with `unity`.
  std::vector<Strings> groups;
};

/// Looks for the entry of a step's one goal.
using Finder = std::function<StoredPtr(Step&)>;

/// An artifact's path in the AOT directory; empty for a skipped variant.
std::string artifact_path(const Variant& variant, const Mode& mode);
/// The base name of an artifact's log and generated directory, such as "cuda/NAME" or
/// "cuda/NAME.sm_90a", in plain characters.
std::string side_name(const std::string& artifact_path);
/// The directory of an artifact's generated files, relative to the output directory.
std::string generated_directory(const std::string& artifact_path);

/// An Artifact with the variant's names, parameters and targets, but without contents.
Artifact describe(const Variant& variant, const Mode& mode);

/// Turns the variants of a request into steps, and looks up their entries. It builds nothing.
class Planner : public exec::View {
 public:
  Planner(Request wanted, std::string out_directory, const cache::CachePlaces& cache,
          const Environment& variables)
      : exec::View(wanted.tools, cache, variables),
        request(std::move(wanted)),
        out(std::move(out_directory)),
        pinned(out, store, environment) {}

  Resolution resolve(const Variant& variant, const Mode& mode, const Finder& finder);
  /// Resolves the variant in the request's mode, against the store.
  Resolution resolve(const Variant& variant);
  /// The variant's `artifact_path` in the request's mode.
  [[nodiscard]] std::string path_of(const Variant& variant) const;
  const Toolchain& toolchain_of(const Variant& variant);

  const Request request;
  const std::string out;
  PinnedDirectories pinned;
  /// Libraries are for this machine alone, and find other libraries where the link did.
  bool stays_here = false;
  /// Objects are for comparing their host code: unoptimised, with a section for each symbol.
  bool shows_host_code = false;

 private:
  /// The step's entry. Where there is none, returns null and adds the step to those wanted.
  StoredPtr need(Step step, const Finder& finder, Resolution& resolution);
  std::optional<std::string> need_payload(Step step, const Finder& finder, Resolution& resolution);
  std::optional<std::string> text_of(const spec::Rendering& rendering, const Variant& variant,
                                     const Finder& finder, Resolution& resolution);
  void make_files(Module& module, const Finder& finder, Resolution& resolution);
  void add_objects(const Module& module, const std::vector<std::size_t>& members,
                   const Finder& finder, Resolution& resolution, std::vector<StoredPtr>& objects);
};

}  // namespace kjit::plan
