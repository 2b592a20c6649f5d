name: Kernels

on: workflow_dispatch

permissions:
  contents: read

jobs:
  kernels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - id: kernels
        uses: ./.github/actions/build
        with:
          kjit: tools/run
          specs: specs/*.json
          arch: sm_80,sm_90a
      - run: echo "pin ${{ steps.kernels.outputs.sha256 }}"
