#pragma once

#include <memory>

#include "exec/groups.hpp"
#include "exec/view.hpp"
#include "plan/request.hpp"
#include "spec/variant.hpp"

namespace kjit::plan {

/// A variant whose files have all been made, and the steps that build it.
struct Module {
  /// Which sources are compiled as one unit at first: the groups that the spec states, or all that
  /// can share flags. It follows from the inputs and options alone, never from cores or history, so
  /// every machine arrives at the same keys.
  [[nodiscard]] exec::Groups first_groups() const;
  /// Whether the GPU flags ask for relocatable device code.
  [[nodiscard]] bool asks_for_device_linking() const;

  /// For the inputs with these indices, as one unit.
  [[nodiscard]] exec::CompileRequest request(const std::vector<std::size_t>& members,
                                             compiler::Unit::Product product) const;
  /// The device code of a Triton variant.
  [[nodiscard]] Step triton() const;
  /// The object that holds the variant's embedded files.
  [[nodiscard]] Step embed() const;
  [[nodiscard]] Step link(const std::vector<std::shared_ptr<const cache::Stored>>& objects) const;
  /// `detail` tells a step from the module's others.
  [[nodiscard]] exec::StepName step_name(const std::string& detail) const;

  exec::View& view;
  const Variant& variant;
  Mode mode;
  const exec::Identified& tools;
  /// For the headers of the spec's `prebuilt` directories.
  Strings pinned_directories;
  /// Its library is loaded from the cache, and not shipped.
  bool stays_here = false;
  bool shows_host_code = false;
  std::shared_ptr<const cache::Tree> tree;
  /// Where the output directory shows the tree.
  std::string tree_directory;
  std::vector<exec::SourceFile> inputs;
  bool relocatable = false;
};

}  // namespace kjit::plan
