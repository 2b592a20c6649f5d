#pragma once

#include <nlohmann/json.hpp>

#include "aot/artifact.hpp"

// Which of a spec's variants a request means. A manifest and an index both give the spec's Choices,
// so that a request means the same with either.

namespace kjit::aot {

/// One combination of a matrix.
struct Point {
  nlohmann::ordered_json values = nlohmann::ordered_json::object();
  /// The point is listed in `variants`, to which `exclude` does not apply.
  bool listed = false;
  /// The parameters whose values are not among the spec's own. The variant's name shows them, so
  /// that it is unique.
  Strings novel;
  /// Values for entries of `params`. Each joins `values` where the spec derives another one, which
  /// may depend on the target and the toolkit.
  nlohmann::ordered_json asked = nlohmann::ordered_json::object();
};

/// The point that the values single out, or else the one that they give together with the axes of
/// one value. Values that no point has are left to the caller. `missing` gets a phrase for each
/// axis that has to be given too.
Point choose_point(const nlohmann::ordered_json& choices, const nlohmann::ordered_json& given,
                   Strings& missing);

/// Whether the value has the shape of Choices.
bool are_choices(const nlohmann::ordered_json& value);

/// Whether a request that contradicts none of the artifact's parameters means it: what the request
/// leaves out has its default there. `missing` is as for `choose_point`.
bool is_meant_by(const Artifact& artifact, const std::string& params, Strings& missing);

}  // namespace kjit::aot
