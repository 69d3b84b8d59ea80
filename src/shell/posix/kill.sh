# shellcheck shell=sh disable=SC2154
# Ends the step whose payload is _v_pid: TERM, then KILL. Exits 0 only once none of it is left.
# The step is all of its session, since programs such as `timeout` make process groups of their
# own. Without /proc it is its process group. Given too: _v_reason, if the step's record is open.

# Sets _v_state, _v_parent, _v_group and _v_session from a /proc/PID/stat, whose second field may
# hold anything.
_v_stat() {
  read -r _v_line <"$1" || return
  # shellcheck disable=SC2086
  set -- ${_v_line##*) }
  _v_state=$1 _v_parent=$2 _v_group=$3 _v_session=$4
} 2>/dev/null

_v_session_of() {
  _v_stat "/proc/$1/stat" || _v_session=$(ps -o pgid= -p "$1" 2>/dev/null | tr -d ' ')
}

# The helpers that keep the step's outcome stay until it is released. The runner is one of them
# only once the step has ended. None of a fork server's is in the step's session.
_v_is_helper() {
  [ -z "$_v_outsider" ] && [ -n "$_v_reason" ] && _v_serves "$1" || return
  [ "$1" != "$_v_pid" ] || { _v_read_record && _v_says exit; }
}

# Sets _v_groups to the groups that have living members, and fails if there are none.
# `kill -0` would miss members that belong to another user, and count the dead.
_v_alive() {
  _v_groups=
  if [ -r /proc/$$/stat ]; then
    for _v_file in /proc/[0-9]*/stat; do
      _v_stat "$_v_file" || continue
      [ "$_v_session" = "$_v_doomed" ] || continue
      [ "$_v_state" != Z ] || continue
      ! _v_is_helper "${_v_line%% *}" || continue
      case "$_v_groups " in *" $_v_group "*) ;; *) _v_groups="$_v_groups $_v_group" ;; esac
    done
  else
    _v_groups=$(ps -A -o pgid= -o stat= | awk -v group="$_v_doomed" '$1 == group && $2 !~ /^Z/ { found = 1 } END { if (found || !NR) print group }')
  fi
  [ -n "$_v_groups" ]
}

# Sets _v_now, in seconds. Uptime comes first since it cannot be set back.
_v_read_clock() {
  read -r _v_now _ </proc/uptime || _v_now=$(date +%s)
  _v_now=${_v_now%.*}
} 2>/dev/null

# Sends a signal, and waits five seconds or a little more for the step to go. The time is by the
# clock, since on a busy machine a look at all processes takes much longer than the pause after it.
_v_signal() {
  _v_alive || return 0
  for _v_group in $_v_groups; do
    kill -s "$1" -- "-$_v_group" || kill "-$1" "-$_v_group"
  done 2>/dev/null
  _v_read_clock
  _v_last_second=$((_v_now + 5))
  while _v_alive; do
    _v_read_clock
    [ "$_v_now" -le $_v_last_second ] || return 1
    sleep 0.1 2>/dev/null || sleep 1
  done
}

_v_is_subshell_of_server() {
  grep -qs volley-fork-server "/proc/$_v_pid/cmdline" ||
    { [ -n "$_v_reason" ] && _v_read_record && _v_says subshell; }
}

# Sets _v_session to the session that a child of the payload's leads, and fails if there is none.
_v_find_session_of_child() {
  for _v_file in /proc/[0-9]*/stat; do
    _v_stat "$_v_file" && [ "$_v_parent" = "$_v_pid" ] && [ "$_v_session" = "${_v_line%% *}" ] && return
  done
  false
}

# A fork server's subshell is not in its step's session, and so gets a signal of its own.
_v_outsider=
if _v_is_subshell_of_server; then
  _v_find_session_of_child || { sleep 1 && _v_find_session_of_child; } || _v_end 1
  _v_outsider=$_v_pid
else
  _v_session_of "$_v_pid"
fi
_v_doomed=${_v_session:-$_v_pid}
_v_session_of $$
# A server that gives its logins no session of their own shares it with them; that one is left alone.
if [ "$_v_doomed" -le 1 ] || [ "$_v_doomed" = "$_v_session" ]; then _v_end 1; fi
[ -z "$_v_reason" ] || _v_note "stopped $_v_reason"
[ -z "$_v_outsider" ] || kill -s TERM "$_v_outsider"
_v_signal TERM || _v_signal KILL || _v_end 1
[ -z "$_v_reason" ] || _v_lives "$_v_pid" || _v_expire
