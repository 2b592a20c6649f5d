#pragma once

#include <map>
#include <optional>
#include <string>

#include "fetch/downloads.hpp"
#include "spec/variant.hpp"

namespace kjit::plan {

/// "prebuilt/SHA256", relative to an AOT directory.
std::string pinned_path(const spec::PrebuiltPin& pin);

/// The directories that specs name in `prebuilt`. Each is looked for once.
class PinnedDirectories {
 public:
  PinnedDirectories(std::string out, const cache::Store& store, const Environment& environment)
      : out_(std::move(out)), store_(store), environment_(environment) {}

  /// Downloads the directory unless the cache has it. After a failure, each call throws the same
  /// error.
  const fetch::Download& need(const spec::PrebuiltPin& pin);
  /// The include directories of the variant's downloads. Nothing is fetched: where the cache has no
  /// copy, the one in the output directory stands in.
  Strings include_directories(const Variant& variant);

 private:
  std::string out_;
  const cache::Store& store_;
  const Environment& environment_;
  std::map<std::string, std::optional<fetch::Download>> found_;
  std::map<std::string, Error> failures_;
};

}  // namespace kjit::plan
