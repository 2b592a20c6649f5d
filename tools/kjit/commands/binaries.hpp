// What `inspect` and `embed` share.
#pragma once

#include "common.hpp"
#include "inspect/binaries.hpp"
#include "target/choose.hpp"

namespace kjit {

struct BinaryFlags {
  Strings aot;
  compiler::ToolChoices tools;

  [[nodiscard]] Options options(inspect::BinaryFilter& filter) {
    return {{"NAME", "", "Globs on variants and specs, or files and directories; default: all",
             &filter.targets},
            {"--aot", "DIR", "Look for names here, and not in --out", &aot},
            {"--kernel", "GLOB", "Only kernels with such a name or symbol", &filter.kernels},
            {"--nvcc", "PATH", "The CUDA compiler, if not the build's", &tools.nvcc},
            {"--hipcc", "PATH", "The HIP compiler, if not the build's", &tools.hipcc},
            {"--python", "PATH", "The Python, if not the build's", &tools.python}};
  }

  [[nodiscard]] inspect::Binaries open(const CommonOptions& common,
                                       Environment& environment) const {
    return {aot.empty() ? Strings{common.out} : aot, target::given_archs(common.archs), tools,
            cache_from(common, environment), environment};
  }
};

}  // namespace kjit
