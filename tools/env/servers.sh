# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: the servers that the tests of shipping start on loopback.

# Sets KJIT_SERVERS to the prefix that holds nginx, minio, curl and actionlint.
need_servers() {
  need_env servers
  export KJIT_SERVERS=$deps/servers
}
