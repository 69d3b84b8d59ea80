# shellcheck shell=sh disable=SC2154
# Ends the process group of _v_pid: TERM, then KILL. Exits 0 only once none of it is left.

# Sets _v_state and _v_group from a /proc/PID/stat, whose second field may hold anything.
_v_stat() {
  read -r _v_line <"$1" || return
  # shellcheck disable=SC2086
  set -- ${_v_line##*) }
  _v_state=$1 _v_group=$3
} 2>/dev/null

_v_group_of() {
  _v_stat "/proc/$1/stat" || _v_group=$(ps -o pgid= -p "$1" 2>/dev/null | tr -d ' ')
}

# `kill -0` would miss members that belong to another user, and count the dead.
_v_alive() {
  if [ ! -r /proc/$$/stat ]; then
    ps -A -o pgid= -o stat= | awk -v group="$_v_doomed" '$1 == group && $2 !~ /^Z/ { found = 1 } END { exit NR > 0 && !found }'
    return
  fi
  for _v_file in /proc/[0-9]*/stat; do
    _v_stat "$_v_file" && [ "$_v_group" = "$_v_doomed" ] && [ "$_v_state" != Z ] && return 0
  done
  return 1
}

# Sends a signal, and waits up to five seconds for the group to go.
_v_signal() {
  kill -s "$1" -- "-$_v_doomed" 2>/dev/null || kill "-$1" "-$_v_doomed" 2>/dev/null
  _v_tenths=0
  while _v_alive; do
    [ $_v_tenths -lt 50 ] || return 1
    if sleep 0.1 2>/dev/null; then
      _v_tenths=$((_v_tenths + 1))
    else
      sleep 1
      _v_tenths=$((_v_tenths + 10))
    fi
  done
}

_v_group_of "$_v_pid"
_v_doomed=${_v_group:-$_v_pid}
_v_group_of $$
# A server that gives sessions no group of their own shares it with them; that one is left alone.
if [ "$_v_doomed" -le 1 ] || [ "$_v_doomed" = "$_v_group" ]; then _v_end 1; fi
_v_signal TERM || _v_signal KILL || _v_end 1
