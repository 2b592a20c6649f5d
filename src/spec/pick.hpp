#pragma once

#include <optional>
#include <vector>

#include "aot/query.hpp"
#include "spec/expand.hpp"

namespace kjit::spec {

/// The one variant that a query means.
struct Pick {
  /// A copy of the spec with that variant as its only point.
  Spec spec;
  std::string name;
  /// The values that select the variant, and any derived ones that were given, as a JSON object.
  std::string values;
};

/// Finds a variant by its name, or by a spec's name with parameters, whose values need not be in
/// the matrix. Without a name, the only spec is meant. Returns nothing where no spec or variant has
/// the name, and throws Fault::usage for parameters that are unknown or missing.
std::optional<Pick> pick_variant(const std::vector<Spec>& specs, const aot::Query& query,
                                 const Arch& gpu, Expander& expander);

/// The variant that a file was built as, if the spec still gives one of that name. The expander
/// must answer with the artifact's toolkit version.
std::optional<Pick> pick_artifact(const Spec& spec, const Artifact& artifact, Expander& expander);

}  // namespace kjit::spec
