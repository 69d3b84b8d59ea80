# shellcheck shell=sh disable=SC2154,SC3013
# How a fork server, or else its janitor, gives up a workspace. Given: _v_workspace; and the ids of
# its processes in _v_cats, _v_tees, _v_links and _v_janitor.

# What the record of the step that was last offered the workspace is called, until it is released;
# and those of the steps that have been.
_v_unreleased='' _v_released=''

_v_is_relay() { [ "/proc/$1/fd/7" -ef /proc/self/fd/7 ]; }

# Removes the arguments, and the records of the steps that have been released.
_v_remove_with_released() {
  for _v_name in $_v_released; do
    set -- "$@" "/dev/shm/$_v_name.witness" "${_v_workspace%/*}/$_v_name.record"
  done
  rm -rf "$@"
  _v_released=''
} 2>/dev/null

_v_kill_relays() {
  for _v_process do
    if _v_is_relay "$_v_process"; then kill -s KILL "$_v_process"; fi
  done
} 2>/dev/null

_v_remove_workspace() {
  # shellcheck disable=SC2086
  _v_kill_relays $_v_janitor $_v_cats $_v_tees $_v_links
  _v_remove_with_released "$_v_workspace"
  _v_workspace=''
}

# This is called when a shell has exited with 0, as one that keeps an outcome does only once it is
# released.
_v_note_released() { _v_released="$_v_released $_v_unreleased" _v_unreleased=''; }

_v_holds_outcome() {
  set -- "${_v_workspace%/*}/$_v_unreleased.record"
  [ -n "$_v_unreleased" ] && [ -f "$1" ] && grep -q '^workspace' "$1" && ! grep -q '^vacated' "$1"
}

# A workspace that holds an outcome stays, for whoever removes that step's record. Its relays end
# once they have copied the rest: a `cat` that waits for a further step is woken, and finds no pipe.
_v_leave_workspace() {
  [ -n "$_v_workspace" ] || return 0
  if _v_holds_outcome; then
    _v_kill_relays "$_v_janitor"
    set -- "$_v_workspace/stdout" "$_v_workspace/stderr"
    # shellcheck disable=SC2086
    { [ -p "$1" ] && [ -p "$2" ] && command exec 3<>"$1" 4<>"$2"; } || _v_kill_relays $_v_cats
    # A step that is still running needs its program's files.
    if grep -q '^exit' "${_v_workspace%/*}/$_v_unreleased.record"; then set -- "$@" "$_v_workspace"/files-*; fi
    _v_remove_with_released "$@"
  else
    _v_remove_workspace
  fi
} 2>/dev/null
