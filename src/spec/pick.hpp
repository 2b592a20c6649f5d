#pragma once

#include <optional>
#include <vector>

#include "aot/query.hpp"
#include "spec/expand.hpp"

namespace kjit::spec {

/// The one variant that a query means.
struct Pick {
  /// With that variant as its only point.
  Spec spec;
  std::string name;
  /// The values that choose it, with the derived ones that were given, as the text of a JSON
  /// object.
  std::string values;
};

/// By a variant's name, or by a spec's with parameters, whose values need not be in the matrix.
/// Without a name, the only spec is meant. Nothing where no spec or variant has the name; throws
/// Fault::usage for parameters that are unknown or missing.
std::optional<Pick> pick_variant(const std::vector<Spec>& specs, const aot::Query& query,
                                 const Arch& gpu, Expander& expander);

/// The variant that a file was built as, if the spec still gives one of that name. The expander
/// must answer with the artifact's toolkit version.
std::optional<Pick> pick_artifact(const Spec& spec, const Artifact& artifact, Expander& expander);

}  // namespace kjit::spec
