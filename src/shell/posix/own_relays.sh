# shellcheck shell=sh disable=SC2154,SC2034,SC3013
# For keep.sh: starts relays for this step alone. Given: _v_blocks, the largest size of a file; and
# _v_ordered, if a third file is to have both streams in their order.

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

_v_attach_own_relays() {
  command -v tee >/dev/null && _v_open_pipes && umask >&4 && read -r _v_umask <&3 || return
  _v_claim && _v_create "$_v_out" && _v_create "$_v_err" || return
  [ -z "$_v_ordered" ] || _v_create "$_v_both" || return
  _v_relay "$_v_out" <&3 &
  _v_note_process relay $!
  _v_relay "$_v_err" <&5 >&2 &
  _v_note_process relay $!
  _v_on_release=_v_release
}
