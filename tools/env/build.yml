# What compiles kjit itself. Its sysroot and libraries decide the oldest system that kjit runs on.
# glibc: 2.28
channels:
  - conda-forge
  - nodefaults
dependencies:
  - catch2=3.8
  - cli11=2.5
  - cmake>=3.25,<5
  - elfutils=0.193
  - fmt=12
  - gxx=14
  - inja=3.5
  - libarchive=3.8.*=lgpl*
  - libcurl=8
  - libopenssl-static=3
  - lz4-c=1.10
  - ninja=1.13
  - nlohmann_json=3.12
  - openssl=3
  - xxhash=0.8.3
  - zstd=1.5
