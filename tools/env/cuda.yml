# A CUDA toolkit, for machines that have none.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-cudart-dev
  - cuda-nvcc=12.9
  - cuda-nvrtc
  - cuda-version=12.9
