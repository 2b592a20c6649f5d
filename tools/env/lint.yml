# Formatters and linters.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=19
  - clang-tools=19
  - clangxx=19
  - compiler-rt=19
  - mypy=1
  - ruff=0.14
  - shellcheck=0.11
