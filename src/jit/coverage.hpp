#pragma once

#include "build/output_state.hpp"

namespace kjit::jit {

/// Whether the manifests hold a recorded variant whose spec is not at hand. Only `coverage` can
/// judge such a one.
bool lacks_specs(const Strings& manifests);

/// For each variant of the manifests and records and each GPU, what a lookup in the AOT directories
/// would find. It needs no toolkit, and no sources; where they are at hand it checks them.
std::vector<build::Row> coverage(const Request& request, const Strings& directories,
                                 const Environment& environment);

}  // namespace kjit::jit
