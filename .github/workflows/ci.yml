name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # .ci/suites compares with the base revision.
          fetch-depth: 0
          persist-credentials: false
      # The tests of Slurm, of mounts and of other users need root.
      - run: sudo --preserve-env=KJIT_TEST_BASE .ci/run
        env:
          KJIT_TEST_BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
