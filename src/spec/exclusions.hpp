#pragma once

#include <vector>

#include "spec/manifest.hpp"

namespace kjit::spec {

/// Throws for a rule of `exclude`, or a member of a list in one, that can match nothing in any of
/// the specs that have it, whatever the target and the toolkit.
void check_exclusions(const std::vector<Spec>& specs);

}  // namespace kjit::spec
