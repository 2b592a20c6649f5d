# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: DeepGEMM's headers, with the CUTLASS that they were written for.

# DeepGEMM's makers publish no current wheel; this is the fork that SGLang ships.
deepgemm_pip=sgl-deep-gemm==0.2.5

install_deepgemm() {
  rm -rf "$deps/deepgemm"
  "$deps/python/bin/python" -m pip install --quiet --no-deps --no-compile --only-binary :all: \
    --disable-pip-version-check --root-user-action=ignore --target "$deps/deepgemm" \
    "$deepgemm_pip" >&2 || die "cannot install DeepGEMM into $deps/deepgemm"
}

need_deepgemm() {
  [[ -n ${DEEPGEMM_INCLUDE_DIR:-} ]] && return
  need_env python
  once deepgemm "$deepgemm_pip" install_deepgemm
  export DEEPGEMM_INCLUDE_DIR=$deps/deepgemm/deep_gemm/include
}
