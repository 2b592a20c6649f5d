# What the tests of shipping talk to, and the checker of GitHub workflows.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - actionlint=1.7
  - curl=8
  - minio-server=2025.01.20.14.49.07
