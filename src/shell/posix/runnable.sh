# shellcheck shell=sh disable=SC2154,SC3013
# Whether a file in _v_dir can be executed. BusyBox's `test` looks at the permissions only and
# misses a noexec mount, so where that may be the shell an empty program is tried.

_v_runnable() {
  [ -x "$1" ] || return
  command -v busybox >/dev/null || return 0
  # Ubuntu has BusyBox beside its sh.
  [ ! /proc/$$/exe -ef /bin/dash ] || return 0
  set -- "$_v_dir/$_v_token"
  { true >"$1" && chmod u+x "$1"; } || return 0
  "$1"
  set -- "$1" $?
  rm -f "$1"
  [ "$2" != 126 ]
} </dev/null 2>/dev/null
