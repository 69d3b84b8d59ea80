# shellcheck shell=sh disable=SC2154
# The functions that every payload has. Given: _v_token. Names start with _v_ so as to leave the
# step's own alone.

_v_open_payload() {
  # This shell's process id. A fork server that runs the payload in a subshell gives it.
  _v_self=${_v_subshell:-$$}
  # The folder to remove on the way out, once it is ours.
  _v_owned=
  # An empty folder in a fork server's workspace, if the step has been offered one.
  _v_ready_dir=
  _v_signalled=
}

_v_mark() { printf '\036%s %s\n' "$_v_token" "$*"; }

_v_mark_both() {
  _v_mark "$@"
  _v_mark "$@" >&2
}

_v_clean() {
  [ -z "$_v_owned" ] || rm -rf "$_v_owned" || { chmod -R u+rwx "$_v_owned" && rm -rf "$_v_owned"; }
} 2>/dev/null

# Cleaning comes first, because printing fails once the connection is lost.
_v_end() {
  _v_clean || _v_mark leftover
  [ -z "$_v_signalled" ] || _v_mark signalled
  _v_mark_both end "$1"
  exit "$1"
}

_v_fault() {
  _v_mark fault "$1"
  _v_end 1
}

# Called before the step's own code, which may signal its whole group (`kill 0`) and still has a result.
_v_outlast() { trap _v_signalled=yes HUP INT TERM; }

# Says that the whole payload has arrived.
_v_start() {
  trap '_v_clean; exit 143' HUP INT PIPE TERM
  _v_mark_both start $$
}
