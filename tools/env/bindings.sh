# shellcheck shell=bash disable=SC2154  # $root and $deps come from setup.sh
# Sourced after setup.sh: the Python package, for tests, benchmarks and examples.

# Makes a wheel around the optimised build, and installs it in build/python. Only the extension is
# compiled, and only when it has changed.
need_bindings() {
  local python=$deps/bindings/bin/python wheels=$root/build/wheel
  need_env bindings
  export KJIT_PYTHON_SITE=$root/build/python
  local stamp=$KJIT_PYTHON_SITE/kjit/__init__.py
  [[ -f $stamp && -z $(find "$root"/{python/{kjit,native,CMakeLists.txt,bundle.cmake},pyproject.toml,include} \
    "$root"/build/{bin/kjit,lib/libkjit.so} -name __pycache__ -prune -o -type f -newer "$stamp" \
    -print) ]] && return
  say "packaging kjit for Python"
  rm -rf "$wheels"/*.whl "$KJIT_PYTHON_SITE"
  local pip=("$python" -m pip --quiet --disable-pip-version-check)
  PATH=$deps/build/bin:$PATH CXX=$deps/build/bin/g++ "${pip[@]}" wheel "$root" \
    --no-build-isolation --no-deps --no-index --wheel-dir "$wheels" \
    -C build-dir="$wheels/cmake" -C cmake.define.KJIT_BUILD_DIR="$root/build" >&2 ||
    die "cannot build the Python package"
  "${pip[@]}" install "$wheels"/*.whl --no-deps --no-index --no-compile \
    --root-user-action=ignore --target "$KJIT_PYTHON_SITE" >&2 ||
    die "cannot install the Python package"
}
