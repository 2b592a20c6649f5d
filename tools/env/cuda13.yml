# CUDA 13 in conda's layout, for the tests of toolkit discovery.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-cudart-dev
  - cuda-nvcc=13.0
  - cuda-nvrtc
  - cuda-version=13.0
