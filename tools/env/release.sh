#!/usr/bin/env bash
# Makes the optimised kjit and libkjit, with what tools/run sets up, and prints the build directory.
# KJIT_BUILD_DIR names a finished build instead, and KJIT_SYSTEM_DEPS=1 has it made with the
# machine's own compiler and libraries.
set -euo pipefail
# shellcheck source=tools/env/setup.sh
source "$(dirname -- "$(readlink -f -- "$0")")/setup.sh"

# Those of an activated environment, or of pip's build, would choose another toolchain.
[[ ${KJIT_SYSTEM_DEPS:-0} != 0 ]] || unset CC CXX CFLAGS CPPFLAGS CMAKE_ARGS CMAKE_PREFIX_PATH

if [[ -n ${KJIT_BUILD_DIR:-} ]]; then
  [[ -x $KJIT_BUILD_DIR/bin/kjit && -f $KJIT_BUILD_DIR/lib/libkjit.so ]] ||
    die "KJIT_BUILD_DIR is $KJIT_BUILD_DIR, which lacks bin/kjit or lib/libkjit.so"
  readlink -f -- "$KJIT_BUILD_DIR"
elif [[ ${KJIT_SYSTEM_DEPS:-0} != 0 ]]; then
  cmake -S "$root" --preset system -DKJIT_TESTS=OFF >&2 ||
    die "the machine lacks something that kjit needs; without KJIT_SYSTEM_DEPS it is installed"
  cmake --build "$root/build/system" --target kjit kjit_runtime >&2 || die "cannot build kjit"
  echo "$root/build/system"
else
  build_preset release build kjit kjit_runtime
  echo "$root/build"
fi
