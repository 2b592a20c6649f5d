# The interpreter for the tests, the benchmarks and .jinja templates.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - jinja2=3.1
  - numpy=2
  - pip
  - pytest=8
  - pytest-xdist=3
  - python=3.12
