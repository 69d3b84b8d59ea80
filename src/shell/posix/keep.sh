# shellcheck shell=sh disable=SC2154,SC2030,SC2031,SC2034,SC3013
# Makes the rest of the payload outlive its link. This shell, the runner, writes to two pipes from
# here on. A relay for each copies what comes both to the link and to a file.
# Given: _v_blocks, the largest size of a file; _v_ordered, if a third is to have both streams in
# their order; _v_first, on this user's first step over a connection.
# Each program that is started here adds about a tenth to the cost of a short step.

# A folder's default ACL, or its file system, can overrule the umask.
_v_is_private() {
  case $(ls -ldn "$_v_record") in -rw-------*) ;; *) false ;; esac
}

# Removes the old records that no process is left to remove, as after a reboot.
_v_sweep() {
  for _v_old in "${_v_kept%/*}"/.volley-kept-*.record; do
    _v_is_own_file "$_v_old" || continue
    { read -r _v_rest && read -r _v_key _v_value; } <"$_v_old"
    if [ "$_v_key" = runner ] && [ "/proc/$_v_value/fd/7" -ef "$_v_old" ]; then continue; fi
    [ -n "$(find "$_v_old" -mtime +0)" ] || continue
    (
      _v_record=$_v_old
      _v_open_record && _v_read_record && ! _v_lives "$_v_runner" || exit
      _v_old=${_v_old%.record}
      rm -f "$_v_old".* "/dev/shm/${_v_old##*/}.witness"
    )
  done
} 2>/dev/null

# Opens a pipe to be read as 3 and written as 4, and another as 5 and 6. Most shells keep a
# here-document in a pipe, whose other end /proc can give without a program being started.
_v_open_pipes() {
  if [ -n "$_v_proc" ] && _v_open_documents && [ -p /proc/self/fd/3 ] && [ -w /proc/self/fd/3 ]; then
    command exec 4>/proc/self/fd/3 6>/proc/self/fd/5 && read -r _v_rest <&3 && read -r _v_rest <&5
  else
    set -- "$_v_out.pipe" "$_v_err.pipe"
    # shellcheck disable=SC2094,SC2261
    mkfifo -m 600 "$@" && command exec 3<>"$1" 4>"$1" 3<"$1" 5<>"$2" 6>"$2" 5<"$2"
  fi
}

_v_open_documents() {
  command exec 3<<END 5<<END
.
END
.
END
}

# The step runs only if it is the first to make its record. A collector may have been earlier.
_v_claim() {
  command -v tee >/dev/null && command -v sleep >/dev/null && _v_open_pipes || return
  umask >&4
  read -r _v_umask <&3
  umask 077
  if ! _v_create "$_v_record"; then
    [ -e "$_v_record" ] || return
    rm -f "$_v_out.pipe" "$_v_err.pipe"
    exit 1
  fi
  _v_open_record && printf 'volley 1\n' >&7 || return
  if [ -n "$_v_proc" ]; then echo "runner $$" >&7; else _v_note_process runner $$; fi || return
  [ -z "$_v_first" ] || _v_is_private || return
  [ -z "$_v_witness" ] || _v_create "$_v_witness"
  _v_create "$_v_out" && _v_create "$_v_err" && { [ -z "$_v_ordered" ] || _v_create "$_v_both"; }
}

# tee goes on for as long as one of its outputs takes anything, and /dev/null always does.
_v_copy() {
  trap '' XFSZ
  ulimit -f "$_v_blocks" 2>/dev/null
  LC_ALL=C exec tee -a "$1" ${_v_ordered:+"$_v_both"} /dev/null 2>&7
}

# A collector reads a relay's output in the place of a dead link, so that must be a pipe which this
# user can open. Under sudo the link's is another user's.
_v_relay() {
  exec 3<&- 4>&- 5<&- 6>&-
  if [ -z "$_v_proc" ] || { [ -p /proc/self/fd/1 ] && [ -r /proc/self/fd/1 ]; }; then _v_copy "$1"; fi
  { _v_note_relay; _v_copy "$1"; } | { _v_note_relay; exec cat 2>/dev/null; }
}

_v_note_relay() { read -r _v_process _v_rest </proc/self/stat && _v_note relay "$_v_process"; }

[ -z "$_v_first" ] || _v_sweep
trap '' HUP INT QUIT PIPE TERM
if ! _v_claim; then
  _v_with_files rm -f
  _v_fault KEEP_ERROR
fi
_v_relay "$_v_out" <&3 &
_v_note_process relay $!
_v_relay "$_v_err" <&5 >&2 &
_v_note_process relay $!
umask "$_v_umask"
# This goes straight to the link, since its absence proves that nothing ran.
_v_mark_both start $$
exec >&4 2>&6 3<&- 4>&- 5<&- 6>&-

# The outcome is recorded before it is told. The runner stays only if both have worked: a relay may
# have been killed, and a collector waits for a runner that has noted no `exit`.
_v_end() {
  trap '' HUP INT PIPE TERM
  _v_leftover=
  _v_clean || _v_leftover=leftover
  _v_note "exit $1 ${_v_signalled:+signalled} $_v_leftover"
  _v_noted=$?
  [ -z "$_v_leftover" ] || _v_mark leftover
  [ -z "$_v_signalled" ] || _v_mark signalled
  if _v_mark end "$1" && _v_mark end "$1" >&2 && [ $_v_noted = 0 ]; then _v_await_release; fi
  _v_expire
  exit 1
}

trap - QUIT PIPE
trap '_v_signalled=yes; _v_end 143' HUP INT TERM
