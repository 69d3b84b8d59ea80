# shellcheck shell=sh disable=SC2154,SC2034,SC3013,SC3067
# The record of a step whose outcome is kept; docs/internals/outcomes.md has its layout.
# Given: _v_kept, which all of the step's file names start with, and _v_out_end, _v_err_end and
# _v_both_end, which end those of its output files.
# The processes that serve the step all hold the record open as descriptor 7. That tells them from
# the step's own, and from strangers that have come by one of their ids.

# This must be called before any other function here.
_v_locate_record() {
  case $_v_kept in /*) ;; *) _v_kept=$PWD/$_v_kept ;; esac
  _v_record=$_v_kept.record
  _v_proc=
  [ ! /proc/self -ef "/proc/$_v_self" ] || _v_proc=yes
  # An empty file elsewhere shows that the step has started, should `tmpdir` be emptied.
  _v_witness=
  [ ! -w /dev/shm ] || _v_witness=/dev/shm/${_v_kept##*/}.witness
  _v_locate_output ''
}

# Sets where the output is kept: in the workspace of this name, or else in files of the step's own.
_v_locate_output() {
  if [ -n "$1" ]; then
    _v_workspace=${_v_kept%/*}/$1
    _v_out=$_v_workspace/stdout.kept _v_err=$_v_workspace/stderr.kept _v_both=$_v_workspace/both.kept
  else
    _v_workspace=''
    _v_out=$_v_kept.$_v_out_end _v_err=$_v_kept.$_v_err_end _v_both=$_v_kept.$_v_both_end
  fi
}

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
    [ "/proc/$1/fd/7" -ef /proc/self/fd/7 ] ||
      { [ -n "$_v_workspace" ] && [ "/proc/$1/fd/7" -ef "$_v_workspace/log" ]; }
  else
    set -- "$1" "$(_v_birth "$1")"
    [ -n "$2" ] && grep -qF " $1 $2" "$_v_record"
  fi
} 2>/dev/null

# After a reboot this shell, which holds the record too, may have an id that is in it.
_v_lives() { [ -n "$1" ] && [ "$1" != "$_v_self" ] && _v_serves "$1"; }

_v_any_lives() {
  for _v_process do _v_lives "$_v_process" && return; done
  false
}

# Through /proc the record can be read even if the step has removed it.
_v_read_record() {
  _v_runner='' _v_relays='' _v_feeders='' _v_sleepers='' _v_collectors='' _v_place='' _v_facts=' '
  if [ -n "$_v_proc" ]; then set -- /proc/self/fd/7; else set -- "$_v_record"; fi
  while read -r _v_key _v_value _v_rest; do
    case $_v_key in
      runner) _v_runner=$_v_value ;;
      relay) _v_relays="$_v_relays $_v_value" ;;
      feeder) _v_feeders="$_v_feeders $_v_value" ;;
      sleeper) _v_sleepers="$_v_sleepers $_v_value" ;;
      collector) _v_collectors="$_v_collectors $_v_value" ;;
      workspace) _v_place=${_v_value##*/} ;;
      vacated) _v_place='' ;;
      exit | released | never | lost | subshell) _v_facts="$_v_facts$_v_key " ;;
    esac
  done <"$1"
  _v_locate_output "$_v_place"
} 2>/dev/null

_v_says() { case $_v_facts in *" $1 "*) ;; *) false ;; esac; }

# Passes the step's files to a command. The record comes last, so that none is left without it.
_v_with_files() {
  "$@" "$_v_out" "$_v_err" "$_v_both" "$_v_out.pipe" "$_v_err.pipe" \
    ${_v_workspace:+"$_v_workspace"} ${_v_witness:+"$_v_witness"} "$_v_record"
}

# Ends the processes that still serve the step.
_v_dismiss() {
  _v_note released
  _v_read_record
  for _v_process in $_v_runner $_v_sleepers $_v_collectors; do
    if _v_lives "$_v_process"; then kill -s USR1 "$_v_process"; fi
  done
  # The runner may have vacated its workspace just now, in which case another step is using that.
  [ -z "$_v_workspace" ] || _v_read_record
  # A relay that outlived this would write a daemon's output into the next step's.
  for _v_process in $_v_relays $_v_feeders; do
    if _v_lives "$_v_process"; then kill -s KILL "$_v_process"; fi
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
    _v_with_files exec sh -c 'trap "kill \$!; exit" USR1; sleep 72000 & wait $! && exec rm -rf "$@"' volley-expiry
  ) &
  _v_note_process sleeper $!
  _v_read_record
  if _v_says released; then kill -s USR1 $!; fi
} </dev/null >/dev/null 2>&1

_v_release() {
  _v_dismiss
  _v_with_files exec rm -rf
}

# Waits to be told that the journal has the outcome, and then calls the function that is given. If
# the input ends first, the link is gone, and the files stay. The shell exits with 0 only if the
# outcome is no longer kept.
_v_await_release() {
  exec >/dev/null 2>&1
  trap '' HUP INT TERM
  while read -r _v_word; do
    [ "$_v_word" != release ] || "$1"
  done
  _v_expire
  exit 1
}
