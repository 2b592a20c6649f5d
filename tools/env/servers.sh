# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: the servers that the tests of shipping start on loopback.

# conda-forge's nginx lacks WebDAV, so the distribution's package is unpacked, which needs no root.
unpack_nginx() {
  local place=$deps/nginx
  local apt=(apt-get -qq -o "Dir::State::Lists=$place/apt/lists" -o "Dir::Cache=$place/apt")
  apt+=(-o "APT::Sandbox::User=$(id -un)")
  rm -rf "$place"
  mkdir -p "$place/apt/lists/partial"
  (cd "$place/apt" && "${apt[@]}" update && "${apt[@]}" download nginx) >&2 ||
    die "cannot download nginx; set KJIT_NGINX to one that has the WebDAV module"
  dpkg-deb -x "$place"/apt/nginx_*.deb "$place"
  rm -rf "$place/apt"
}

# Sets KJIT_SERVERS to the directory of minio, curl and actionlint, and KJIT_NGINX to an nginx.
need_servers() {
  need_env servers
  export KJIT_SERVERS=$deps/servers/bin
  if [[ -n ${KJIT_NGINX:-} ]]; then
    return
  elif [[ $(/usr/sbin/nginx -V 2>&1) == *http_dav_module* ]]; then
    export KJIT_NGINX=/usr/sbin/nginx
  elif type -P apt-get >/dev/null; then
    once nginx 1 unpack_nginx
    export KJIT_NGINX=$deps/nginx/usr/sbin/nginx
  else
    say "no nginx with WebDAV, so its tests are skipped; set KJIT_NGINX"
  fi
}
