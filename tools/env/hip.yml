# A HIP compiler, for machines without ROCm. The setup script adds the HIP headers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=19
  - clangxx=19
  - compiler-rt=19
  - hip-runtime-amd=6.3.3
  - lld=19
  - llvm-tools=19
  - rocm-device-libs=6.4.3
