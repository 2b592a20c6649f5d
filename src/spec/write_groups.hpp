#pragma once

#include <vector>

#include "spec/manifest.hpp"

namespace kjit::spec {

/// The units of one variant, each as the file names in it.
using Partition = std::vector<Strings>;

/// Groups in which any two files were merged in every variant that has both.
Partition common_groups(const std::vector<Partition>& variants);

/// Rewrites the `unity` field of each spec in its manifest to state the groups, and leaves the rest
/// of the text as it is.
void write_groups(const std::vector<std::pair<const Spec*, Partition>>& specs);

}  // namespace kjit::spec
