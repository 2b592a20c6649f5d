# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: the programs that read the report, the schema and compile_commands.json.

need_clangd() {
  need_env lint
  export KJIT_CLANGD=$deps/lint/bin/clangd
}

# Sets KJIT_VIEWERS to the environment with Firefox and check-jsonschema, and KJIT_CLANGD.
need_viewers() {
  need_env viewers
  need_clangd
  export KJIT_VIEWERS=$deps/viewers
}
