name: Build GPU kernels with kjit
description: Restores the cache, builds, and publishes the AOT directory and the report

inputs:
  specs:
    description: Manifests or globs, apart by spaces or lines
    required: true
  arch:
    description: The architectures, such as sm_80,sm_90a
    required: true
  options:
    description: More arguments for kjit build, apart by spaces or lines
    default: ""
  remote:
    description: A shared cache. Pull requests only read it
    default: ""
  publish:
    description: Where the directory and the report go; {sha256} stands for the hash to pin
    default: ""
  kjit:
    description: The kjit command
    default: kjit
  out:
    description: The output directory
    default: kjit-out
  name:
    description: Names the artifact and the cache, so give each job of a matrix its own
    default: kernels

outputs:
  sha256:
    description: The hash that pins the directory
    value: ${{ steps.build.outputs.sha256 }}

runs:
  using: composite
  steps:
    - uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/kjit-cache
        key: kjit-${{ inputs.name }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: kjit-${{ inputs.name }}-${{ runner.arch }}-
    - id: build
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/build.sh"
      env:
        INPUT_SPECS: ${{ inputs.specs }}
        INPUT_ARCH: ${{ inputs.arch }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_REMOTE: ${{ inputs.remote }}
        INPUT_PUBLISH: ${{ inputs.publish }}
        INPUT_KJIT: ${{ inputs.kjit }}
        INPUT_OUT: ${{ inputs.out }}
    # What a failed build has finished is worth keeping too.
    - if: ${{ !cancelled() }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/kjit-cache
        key: kjit-${{ inputs.name }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: |
          ${{ inputs.out }}/aot
          ${{ inputs.out }}/report.html
          ${{ inputs.out }}/status.json
