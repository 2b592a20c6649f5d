# NVIDIA's disassembler and cuobjdump, which some toolkits lack: for SASS, and to check figures.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-cuobjdump=13.0
  - cuda-nvdisasm=13.0
