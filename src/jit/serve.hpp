#pragma once

#include "jit/on_demand.hpp"

namespace kjit::jit {

struct ServeOptions {
  /// The manifests and the mode of requests that name none.
  Request defaults;
  /// The values of --arch, -j and --aot.
  Strings archs;
  std::string jobs;
  Strings aot;
};

/// Answers the requests on the standard input until that ends.
void serve(const ServeOptions& options, const JitSettings& settings);

}  // namespace kjit::jit
