# shellcheck shell=sh disable=SC2154,SC2034,SC3013,SC3067
# A fork server's workspace: a private folder with relays and work folders that serve several steps,
# which saves each of them up to five programs. docs/internals/outcomes.md has its layout. The server and the
# relays hold its file `log` open as descriptor 7. It follows leave_workspace.sh.
# Given: _v_umask, the one that shells start with, and _v_janitor_code.

_v_workspace=''
# The request for the next shell: what its record is called, how many steps are left, the largest
# size of a file, and the path for a new workspace.
_v_wanted=''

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
  if [ -n "$_v_needs_links" ]; then
    (
      trap '' HUP TERM
      exec cat <"$_v_stream.link" 2>/dev/null
    ) &
    _v_links="$_v_links $!"
  fi
  (
    trap '' HUP PIPE TERM XFSZ
    [ -z "$_v_needs_links" ] || exec >"$_v_stream.link"
    ulimit -f "$_v_blocks" 2>/dev/null
    LC_ALL=C exec tee -a "$_v_stream.kept" "$_v_workspace/both.kept" /dev/null <"$_v_stream.pipe" 2>&7
  ) &
  _v_tees="$_v_tees $!"
}

# The server alone holds the janitor's input open, as descriptor 8. The janitor is a new shell, so
# that whatever kills the server by its name spares it.
_v_start_janitor() {
  [ -z "$_v_janitor" ] || return 0
  command exec 8<>"$_v_workspace/janitor" || return
  (
    trap '' HUP TERM
    # shellcheck disable=SC2016
    _v_code=$_v_janitor_code exec sh -c 'eval "$_v_code"' volley-janitor \
      "$_v_workspace" "$_v_cats" "$_v_tees" "$_v_links" "$_v_released" \
      <"$_v_workspace/janitor" 8>&- >/dev/null 2>&1
  ) &
  _v_janitor=$!
}

_v_open_workspace() {
  _v_path=${_v_wanted#* * * }
  # shellcheck disable=SC2086
  set -- ${_v_wanted%" $_v_path"}
  _v_steps=$2 _v_blocks=$3
  # For fewer steps, a workspace would cost more than it saves, unless it saves sending their files.
  [ "$_v_steps" -ge 4 ] || [ -n "$_v_wanted_set" ] || return
  # Without -p, so that a folder which somebody else has put there is never used.
  mkdir -m 700 "$_v_path" || return
  _v_workspace=$_v_path _v_used=0 _v_cats='' _v_tees='' _v_links='' _v_janitor=''
  _v_last_set='' _v_intact_sets=' '
  set -- "$_v_path/stdout" "$_v_path/stderr" "$_v_path/stdout.pipe" "$_v_path/stderr.pipe" "$_v_path/janitor"
  # A collector reads a `tee`'s output in the place of a dead link, so that must be a pipe which this
  # user can open. Under sudo the link's is another user's, and a further `cat` stands between them.
  _v_needs_links=''
  if ! { [ -p /proc/self/fd/1 ] && [ -r /proc/self/fd/1 ]; }; then
    _v_needs_links=yes
    set -- "$@" "$_v_path/stdout.link" "$_v_path/stderr.link"
  fi
  mkfifo "$@" && true >"$_v_path/stdout.kept" && true >"$_v_path/stderr.kept" &&
    command exec 7>>"$_v_path/log" || return
  _v_start_relay stdout
  _v_start_relay stderr >&2
}

# Whether the relays are whole, have met no error, and have nothing more of an earlier step's.
# A step may have removed the workspace, and somebody else made a folder of that name.
_v_is_workspace_clear() {
  [ ! -h "$_v_workspace" ] && [ -O "$_v_workspace" ] || return
  [ "$_v_used" -lt "$_v_steps" ] && [ "$_v_workspace/log" -ef /proc/self/fd/7 ] &&
    [ ! -s /proc/self/fd/7 ] || return
  for _v_process in $_v_cats $_v_tees $_v_links $_v_janitor; do _v_is_relay "$_v_process" || return; done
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
    case "$1 $_v_wanted_set" in bare* | *shared) ;; *) _v_make_work_folders ;; esac
    export _v_offer="$_v_used$_v_tees$_v_cats $_v_workspace"
    _v_used=$((_v_used + 1)) _v_unreleased=${_v_wanted%% *}
    _v_start_janitor
    [ -z "$_v_janitor" ] || echo "$_v_unreleased" >&8
  elif [ -n "$_v_workspace" ]; then
    _v_remove_workspace
  fi
  umask "$_v_umask"
  _v_wanted=''
}
