# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: the programs that read NVIDIA's binaries.

# Sets KJIT_FALLBACK_NVDISASM. cuobjdump lies beside it.
need_inspect() {
  need_env inspect
  export KJIT_FALLBACK_NVDISASM=$deps/inspect/bin/nvdisasm
}
