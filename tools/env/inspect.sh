# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: the programs that read NVIDIA's binaries.

# Puts nvdisasm and cuobjdump on PATH.
need_inspect() {
  need_env inspect
  append_to_path "$deps/inspect/bin"
}
