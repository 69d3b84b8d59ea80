# shellcheck shell=sh disable=SC2154,SC2034,SC3013
# `_v_keep` makes the rest of the payload outlive its link. This shell, the runner, writes to two
# pipes from then on. A relay for each copies what comes both to the link and to a file.
# Each program that is started here adds about a tenth to the cost of a short step.
#
# Given: _v_first, if keep_first.sh has gone before. own_relays.sh and shared_relays.sh each have a
# function that attaches relays. It calls `_v_claim`, opens the pipes as descriptors 4 and 6, and
# sets _v_umask to the login's and _v_on_release to the function that releases the outcome.

# The step runs only if it is the first to make its record. A collector may have been earlier.
_v_claim() {
  umask 077
  if ! _v_create "$_v_record"; then
    [ -e "$_v_record" ] || return
    rm -f "$_v_out.pipe" "$_v_err.pipe"
    exit 1
  fi
  _v_open_record && printf 'volley 1\n' >&7 || return
  if [ -n "$_v_proc" ]; then echo "runner $_v_self" >&7; else _v_note_process runner "$_v_self"; fi || return
  [ -z "${_v_subshell-}" ] || echo subshell >&7 || return
  [ -z "$_v_first" ] || _v_is_private || return
  [ -z "$_v_witness" ] || _v_create "$_v_witness"
  return 0
}

# A work folder of the workspace goes with that, unless the step has put something in it.
_v_is_ready_dir_as_left() {
  [ -n "$_v_owned" ] && [ "$_v_owned" = "$_v_ready_dir" ] && [ -w "$_v_owned" ] || return
  set -- "$_v_owned"/* "$_v_owned"/.[!.]* "$_v_owned"/..?*
  [ $# = 3 ] && [ -f "$1" ] && [ ! -e "$2" ] && [ ! -e "$3" ]
}

# The outcome is recorded before it is told. The runner stays only if both have worked: a relay may
# have been killed, and a collector waits for a runner that has noted no `exit`.
_v_end_kept() {
  trap '' HUP INT PIPE TERM
  _v_leftover=
  _v_is_ready_dir_as_left || _v_clean || _v_leftover=leftover
  _v_note "exit $1 ${_v_signalled:+signalled} $_v_leftover"
  _v_noted=$?
  [ -z "$_v_leftover" ] || _v_mark leftover
  [ -z "$_v_signalled" ] || _v_mark signalled
  if _v_mark end "$1" && _v_mark end "$1" >&2 && [ $_v_noted = 0 ]; then _v_await_release "$_v_on_release"; fi
  _v_expire
  exit 1
}

_v_keep() {
  trap '' HUP INT QUIT PIPE TERM
  if [ -n "${_v_offer-}" ]; then set -- _v_attach_shared_relays; else set -- _v_attach_own_relays; fi
  if ! { command -v sleep >/dev/null && "$1"; }; then
    _v_with_files rm -f
    _v_fault KEEP_ERROR
  fi
  umask "$_v_umask"
  # This goes straight to the link, since its absence proves that nothing ran.
  _v_mark_both start "$_v_self"
  exec >&4 2>&6 3<&- 4>&- 5<&- 6>&-
  # shellcheck disable=SC2317
  _v_end() { _v_end_kept "$1"; }
  trap - QUIT PIPE
  trap '_v_signalled=yes; _v_end 143' HUP INT TERM
}
