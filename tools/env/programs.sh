# shellcheck shell=bash disable=SC2154  # $deps comes from setup.sh
# Sourced after setup.sh: common programs that tests run, for machines that lack them.

# need_program NAME PACKAGE: puts the package's program at the end of PATH, unless PATH has one.
need_program() {
  type -P "$1" >/dev/null && return
  local environment=program-${2%%=*}
  once "$environment" "$2" conda_create "$deps/$environment" "$2"
  # The environment's other programs stay out of reach, since kjit would discover them.
  mkdir -p "$deps/programs"
  ln -sf "$deps/$environment/bin/$1" "$deps/programs/"
  [[ $PATH == *:"$deps/programs" ]] || export PATH=$PATH:$deps/programs
}

need_programs() {
  need_program clang clangxx=19
  need_program clang++ clangxx=19
  need_program ld.gold binutils=2.43
  need_program ld.lld lld=19
  need_program strace strace
}
