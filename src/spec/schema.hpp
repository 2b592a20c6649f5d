#pragma once

#include "spec/node.hpp"

namespace kjit {

constexpr int kManifestVersion = 1;

/// Check keys and types, in branches that no build may take too. They throw Fault::usage.
void check_wrapper(const Node& root);
void check_spec(const Node& spec);
void check_triton(const Node& node);

}  // namespace kjit
