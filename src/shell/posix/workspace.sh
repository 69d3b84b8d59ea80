# shellcheck shell=sh disable=SC2154,SC3013
# A fork server's workspace: a private folder with relays and work folders that serve several steps,
# which saves each of them up to five programs. docs/internals/outcomes.md has its layout. The server and the
# relays hold its file `log` open as descriptor 7. Given: _v_umask, the login's.

_v_workspace=''
# The request for the next shell: what its record is called, how many steps are left, the largest
# size of a file, and the path for a new workspace.
_v_wanted=''
# What the record of the step that was last offered the workspace is called, until it is released;
# and those of the steps that have been.
_v_unreleased='' _v_released=''

_v_is_relay() { [ "/proc/$1/fd/7" -ef /proc/self/fd/7 ]; }

# `cat` opens the stream's named pipe once for each step, and does not go on to the next until every
# process has closed it. So a daemon that keeps a step's output open can be seen.
_v_start_relay() {
  _v_stream=$_v_workspace/$1
  set --
  while [ $# -lt "$_v_steps" ]; do set -- "$@" "$_v_stream"; done
  (
    trap '' HUP TERM
    exec cat "$@" >"$_v_stream.pipe" 2>/dev/null
  ) &
  _v_cats="$_v_cats $!"
  (
    trap '' HUP PIPE TERM XFSZ
    ulimit -f "$_v_blocks" 2>/dev/null
    LC_ALL=C exec tee -a "$_v_stream.kept" "$_v_workspace/both.kept" /dev/null <"$_v_stream.pipe" 2>&7
  ) &
  _v_tees="$_v_tees $!"
}

# A collector reads the relays' output in the place of a dead link, so that must be a pipe.
_v_open_workspace() {
  _v_path=${_v_wanted#* * * }
  # shellcheck disable=SC2086
  set -- ${_v_wanted%" $_v_path"}
  _v_steps=$2 _v_blocks=$3
  # For fewer steps, a workspace would cost more than it saves.
  [ "$_v_steps" -ge 4 ] && [ -p /proc/self/fd/1 ] && [ -r /proc/self/fd/1 ] || return
  # Without -p, so that a folder which somebody else has put there is never used.
  mkdir -m 700 "$_v_path" || return
  _v_workspace=$_v_path _v_used=0 _v_cats='' _v_tees=''
  mkfifo "$_v_path/stdout" "$_v_path/stderr" "$_v_path/stdout.pipe" "$_v_path/stderr.pipe" &&
    true >"$_v_path/stdout.kept" && true >"$_v_path/stderr.kept" &&
    command exec 7>>"$_v_path/log" || return
  _v_start_relay stdout
  _v_start_relay stderr >&2
}

# Whether the relays are whole, have met no error, and have nothing more of an earlier step's.
_v_is_workspace_clear() {
  [ "$_v_used" -lt "$_v_steps" ] && [ "$_v_workspace/log" -ef /proc/self/fd/7 ] &&
    [ ! -s /proc/self/fd/7 ] || return
  for _v_process in $_v_cats $_v_tees; do _v_is_relay "$_v_process" || return; done
  for _v_stream in "$_v_workspace/stdout" "$_v_workspace/stderr"; do
    [ -p "$_v_stream" ] && [ -f "$_v_stream.kept" ] || return
  done
  for _v_process in $_v_cats; do
    for _v_file in /proc/"$_v_process"/fd/[3-9]; do
      if [ "$_v_file" -ef "$_v_workspace/stdout" ] || [ "$_v_file" -ef "$_v_workspace/stderr" ]; then
        return 1
      fi
    done
  done
}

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
  _v_kill_relays $_v_cats $_v_tees
  _v_remove_with_released "$_v_workspace"
  _v_workspace=''
}

# Makes the work folders of all the steps that are left, when the first of them may need its own.
_v_make_work_folders() {
  set --
  while [ $((_v_used + $#)) -lt "$_v_steps" ]; do set -- "$@" "$_v_workspace/$((_v_used + $#))"; done
  [ -d "$1" ] || mkdir -m 700 "$@"
}

# If the next shell wants a workspace and can have one, exports `_v_offer` for shared_relays.sh: the
# number of its work folder, the ids of the two `tee` and the two `cat`, and the path.
# Argument: the kind of shell.
_v_prepare_workspace() {
  [ -z "$_v_workspace" ] || _v_is_workspace_clear || _v_remove_workspace
  [ -n "$_v_wanted" ] || return 0
  umask 077
  if [ -n "$_v_workspace" ] || _v_open_workspace; then
    [ "$1" = bare ] || _v_make_work_folders
    export _v_offer="$_v_used$_v_tees$_v_cats $_v_workspace"
    _v_used=$((_v_used + 1)) _v_unreleased=${_v_wanted%% *}
  elif [ -n "$_v_workspace" ]; then
    _v_remove_workspace
  fi
  umask "$_v_umask"
  _v_wanted=''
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
    set -- "$_v_workspace/stdout" "$_v_workspace/stderr"
    # shellcheck disable=SC2086
    { [ -p "$1" ] && [ -p "$2" ] && command exec 3<>"$1" 4<>"$2"; } || _v_kill_relays $_v_cats
    _v_remove_with_released "$@"
  else
    _v_remove_workspace
  fi
} 2>/dev/null
