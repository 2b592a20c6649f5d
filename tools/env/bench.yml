# The peers that the benchmarks measure against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ccache=4.14
