# shellcheck shell=bash disable=SC2154  # $root and $deps come from setup.sh
# Sourced after setup.sh: every toolchain that tests and benchmarks use.

# shellcheck source=tools/env/deepgemm.sh
source "$root/tools/env/deepgemm.sh"
# shellcheck source=tools/env/inspect.sh
source "$root/tools/env/inspect.sh"
# shellcheck source=tools/env/triton.sh
source "$root/tools/env/triton.sh"

need_toolchains() {
  need_cuda
  need_hip
  need_python
  need_cutlass
  need_deepgemm
  need_triton
  need_inspect
  need_env bench
  export PATH=$deps/python/bin:$PATH:$deps/bench/bin:$deps/build/bin
}
