# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: Slurm and munge for the tests that start a cluster of their own.

slurm_packages=(slurmctld slurmd slurm-client munge)

# The packages are unpacked and not installed, which needs no root and starts no service. apt gets
# lists of its own, since a bare machine has none. It downloads only what the machine lacks.
unpack_slurm() {
  local prefix=$deps/slurm archive
  local apt=(
    apt-get -qq -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none
    -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt"
  )
  rm -rf "$prefix"
  mkdir -p "$prefix"/apt/{lists,archives}/partial
  "${apt[@]}" update >&2 || return
  "${apt[@]}" install --yes --reinstall --download-only --no-install-recommends \
    "${slurm_packages[@]}" slurm-wlm-basic-plugins >&2 || return
  for archive in "$prefix"/apt/archives/*.deb; do
    dpkg-deb --extract "$archive" "$prefix" || return
  done
  rm -rf "$prefix/apt"
}

# `once` takes whatever returns for done, so a failure must leave its subshell.
unpack_slurm_or_leave() { unpack_slurm || exit; }

# Sets KJIT_SLURM_ROOT to a directory with usr/sbin/slurmctld, unless the caller named one. Where
# there is none to be had, the tests that need it skip.
need_slurm() {
  [[ -n ${KJIT_SLURM_ROOT:-} ]] && return
  if type -P apt-get >/dev/null && once slurm "${slurm_packages[*]}" unpack_slurm_or_leave; then
    export KJIT_SLURM_ROOT=$deps/slurm
  else
    say "cannot get Slurm through apt; its tests will be skipped"
  fi
}
