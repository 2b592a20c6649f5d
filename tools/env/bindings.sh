# shellcheck shell=bash disable=SC2154  # $root and $deps come from setup.sh
# Sourced after setup.sh: the Python package, for tests, benchmarks and examples.

# make_wheel BUILD: a wheel around that build, in BUILD/wheel. Only the extension is compiled, and
# only when it has changed.
make_wheel() {
  local build=$1 tags=()
  need_env bindings
  local wheels=("$build"/wheel/*.whl)
  [[ -f ${wheels[0]} && -z $(find "$root"/{python/{kjit,native,CMakeLists.txt},cmake,include} \
    "$root/pyproject.toml" "$build"/{bin/kjit,lib/libkjit.so} -name __pycache__ -prune -o \
    -type f -newer "${wheels[0]}" -print) ]] && return
  say "packaging kjit for Python"
  rm -f "${wheels[@]}"
  # The versions are those of bindings.yml and build.yml.
  if grep -qF /.deps/build/bin/g++ "$build/CMakeCache.txt"; then
    tags=(-C "wheel.tags=cp312-cp312-manylinux_2_28_$(uname -m)")
  fi
  PATH=$deps/build/bin:$PATH "$deps/bindings/bin/python" -m pip --quiet \
    --disable-pip-version-check wheel "$root" "${tags[@]}" \
    --no-build-isolation --no-deps --no-index --wheel-dir "$build/wheel" \
    -C build-dir="$build/wheel/cmake" -C cmake.define.KJIT_BUILD_DIR="$build" >&2 ||
    die "cannot build the Python package"
}

# Installs the wheel of the optimised build in build/python, which KJIT_PYTHON_SITE then names,
# unless the caller named another directory.
need_bindings() {
  [[ ${KJIT_PYTHON_SITE:-$root/build/python} == "$root/build/python" ]] || return 0
  make_wheel "$root/build"
  local wheels=("$root"/build/wheel/*.whl)
  export KJIT_PYTHON_SITE=$root/build/python
  [[ $KJIT_PYTHON_SITE/kjit/__init__.py -nt ${wheels[0]} ]] && return
  rm -rf "$KJIT_PYTHON_SITE"
  "$deps/bindings/bin/python" -m pip --quiet --disable-pip-version-check install "${wheels[0]}" \
    --no-deps --no-index --no-compile --root-user-action=ignore --target "$KJIT_PYTHON_SITE" >&2 ||
    die "cannot install the Python package"
}
