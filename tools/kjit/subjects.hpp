// What `inspect` and `embed` share.
#pragma once

#include "build/subjects.hpp"
#include "common.hpp"
#include "target/choose.hpp"

namespace kjit {

struct SubjectFlags {
  Strings targets;
  Strings aot;
  Strings kernels;
  ToolChoices tools;

  [[nodiscard]] Options options() {
    return {{"NAME", "", "Globs on variants and specs, or files and directories; default: all",
             &targets},
            {"--aot", "DIR", "Look for names here, and not in --out", &aot},
            {"--kernel", "GLOB", "Only kernels with such a name or symbol", &kernels},
            {"--nvcc", "PATH", "The CUDA compiler, if not the build's", &tools.nvcc},
            {"--hipcc", "PATH", "The HIP compiler, if not the build's", &tools.hipcc},
            {"--python", "PATH", "The Python, if not the build's", &tools.python}};
  }

  [[nodiscard]] bool wants(const Kernel& kernel) const {
    return kernels.empty() || matches_any(kernels, kernel.name) ||
           matches_any(kernels, kernel.symbol);
  }

  [[nodiscard]] Subjects open(const CommonOptions& common, Environment& environment) const {
    return {aot.empty() ? Strings{common.out} : aot,
            common.archs.empty() ? Archs{} : choose_archs(common.archs, environment, present_gpus),
            tools, choose_cache(common.cache_dir, common.cache_layers, environment), environment};
  }
};

}  // namespace kjit
