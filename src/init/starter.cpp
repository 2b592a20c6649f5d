// The project that `kjit init` writes where there is none.
#include "init/manifest.hpp"

namespace kjit::init {
namespace {

constexpr const char* kStarterManifest = R"({
  // One library for each combination in the matrix, named after it.
  "name": "NAME_{{ dtype }}_{{ block }}",
  "sources": ["kernels/NAME.cu"],
  // --arch chooses between them: sm_90a takes nvcc, and gfx942 the HIP compiler.
  "vendors": ["cuda", "rocm"],
  "matrix": {"dtype": ["float", "double"], "block": [128, 256]},
  "exclude": [{"dtype": "double", "block": 128}],
  "defines": {"DTYPE": "{{ dtype }}", "BLOCK": "{{ block }}"},
  // The build fails if a kernel spills registers.
  "limits": {"spill_bytes": 0}
}
)";

constexpr const char* kStarterKernel = R"(// The manifest defines DTYPE and BLOCK.
#ifdef __HIP__
#include <hip/hip_runtime.h>
using Stream = hipStream_t;
static int launch_status() { return hipGetLastError(); }
#else
using Stream = cudaStream_t;
static int launch_status() { return cudaGetLastError(); }
#endif

static __global__ void __launch_bounds__(BLOCK) scale(DTYPE* x, DTYPE factor, int n) {
  const unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) {
    x[i] *= factor;
  }
}

// Multiplies the n values at the device pointer x. Returns 0, or the runtime's error code.
extern "C" int launch(DTYPE* x, DTYPE factor, int n, Stream stream) {
  if (n <= 0) {
    return 0;
  }
  scale<<<(n - 1) / BLOCK + 1, BLOCK, 0, stream>>>(x, factor, n);
  return launch_status();
}
)";

}  // namespace

std::map<std::string, std::string> starter_project(const std::string& name) {
  return {{"", replace_all(kStarterManifest, "NAME", name)},
          {"kernels/" + name + ".cu", kStarterKernel}};
}

}  // namespace kjit::init
