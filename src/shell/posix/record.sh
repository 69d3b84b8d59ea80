# shellcheck shell=sh disable=SC2154,SC2034,SC3013,SC3067
# The record of a step whose outcome is kept; docs/outcomes.md has its layout.
# Given: _v_kept, which all of the step's file names start with, and _v_out, _v_err and _v_both,
# which end those of its output files.
# The processes that serve the step all hold the record open as descriptor 7. That tells them from
# the step's own, and from strangers that have come by one of their ids.

case $_v_kept in /*) ;; *) _v_kept=$PWD/$_v_kept ;; esac
_v_record=$_v_kept.record _v_out=$_v_kept.$_v_out _v_err=$_v_kept.$_v_err _v_both=$_v_kept.$_v_both
_v_proc=
[ ! /proc/self -ef /proc/$$ ] || _v_proc=yes
# An empty file elsewhere shows that the step has started, should `tmpdir` be emptied.
_v_witness=
[ ! -w /dev/shm ] || _v_witness=/dev/shm/${_v_kept##*/}.witness

_v_is_own_file() { [ ! -h "$1" ] && [ -f "$1" ] && [ -O "$1" ]; }

# Makes the file, and fails if it is there already. Of two that try at once, only one succeeds.
_v_create() {
  [ ! -e "$1" ] && [ ! -h "$1" ] || return
  set -C
  true >"$1"
  set +C -- $?
  return "$1"
} 2>/dev/null

_v_open_record() { _v_is_own_file "$_v_record" && exec 7>>"$_v_record"; }

# A relay may be half way through a complaint, so a note starts a line of its own.
_v_note() { printf '\n%s\n' "$*" >&7; } 2>/dev/null

# Arguments: a role, and the id of the process that has it.
_v_note_process() {
  if [ -n "$_v_proc" ]; then _v_note "$1 $2"; else _v_note "$1 $2 $(_v_birth "$2")"; fi
}

_v_birth() { LC_ALL=C TZ=UTC ps -o lstart= -p "$1" 2>/dev/null; }

# Whether the process is alive, and is one of those that serve the step.
_v_serves() {
  if [ -n "$_v_proc" ]; then
    [ "/proc/$1/fd/7" -ef /proc/self/fd/7 ]
  else
    set -- "$1" "$(_v_birth "$1")"
    [ -n "$2" ] && grep -qF " $1 $2" "$_v_record"
  fi
} 2>/dev/null

# After a reboot this shell, which holds the record too, may have an id that is in it.
_v_lives() { [ -n "$1" ] && [ "$1" != $$ ] && _v_serves "$1"; }

_v_any_lives() {
  for _v_process do _v_lives "$_v_process" && return; done
  false
}

# Through /proc the record can be read even if the step has removed it.
_v_read_record() {
  _v_runner='' _v_relays='' _v_sleepers='' _v_collectors='' _v_facts=' '
  if [ -n "$_v_proc" ]; then set -- /proc/self/fd/7; else set -- "$_v_record"; fi
  while read -r _v_key _v_value _v_rest; do
    case $_v_key in
      runner) _v_runner=$_v_value ;;
      relay) _v_relays="$_v_relays $_v_value" ;;
      sleeper) _v_sleepers="$_v_sleepers $_v_value" ;;
      collector) _v_collectors="$_v_collectors $_v_value" ;;
      exit | released | never | lost) _v_facts="$_v_facts$_v_key " ;;
    esac
  done <"$1"
} 2>/dev/null

_v_says() { case $_v_facts in *" $1 "*) ;; *) false ;; esac; }

# Gives the step's files to a command. The record comes last, so that none is left without it.
_v_with_files() {
  "$@" "$_v_out" "$_v_err" "$_v_both" "$_v_out.pipe" "$_v_err.pipe" ${_v_witness:+"$_v_witness"} "$_v_record"
}

# Ends the processes that still serve the step.
_v_dismiss() {
  _v_note released
  _v_read_record
  for _v_process in $_v_runner $_v_relays $_v_sleepers $_v_collectors; do
    if _v_lives "$_v_process"; then kill -s USR1 "$_v_process"; fi
  done
} 2>/dev/null

# Leaves one process behind that removes the files after 20 hours. For as long as it lives, it also
# shows that the step has started, whatever becomes of those files. It is a new shell, since this
# one has the step's parameters in its memory.
_v_expire() {
  _v_read_record
  # shellcheck disable=SC2086
  if _v_says released || _v_any_lives $_v_sleepers; then return; fi
  # A shutdown would wait for a process that has come too late for its signal.
  [ "$(systemctl is-system-running)" != stopping ] || return 0
  (
    trap - TERM
    trap '' HUP
    cd / || exit
    # shellcheck disable=SC2016
    _v_with_files exec sh -c 'trap "kill \$!; exit" USR1; sleep 72000 & wait $! && exec rm -f "$@"' volley-expiry
  ) &
  _v_note_process sleeper $!
  _v_read_record
  if _v_says released; then kill -s USR1 $!; fi
} </dev/null >/dev/null 2>&1

# Waits to be told that the journal has the outcome. If the input ends first, the link is gone, and
# the files stay. The shell exits with 0 only if it has removed them.
_v_await_release() {
  exec >/dev/null 2>&1
  trap '' HUP INT TERM
  while read -r _v_word; do
    [ "$_v_word" = release ] || continue
    _v_dismiss
    _v_with_files exec rm -f
  done
  _v_expire
  exit 1
}
