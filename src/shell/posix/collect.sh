# shellcheck shell=sh disable=SC2154,SC2034,SC3013
# Finds out what became of a step, and waits for it if it is still running. Prints its record, with
# what else is known, and then its output files, each after the marker `entry`.
# Given: _v_step_token, the token of the step's markers, and _v_dir, its own folder if it has one.

# Sets _v_born to when a process started, in hundredths of a second, and _v_size to its memory.
_v_read_stat() {
  read -r _v_line <"$1" || return
  # shellcheck disable=SC2086
  set -- ${_v_line##*) }
  _v_born=${20} _v_size=${21}
} 2>/dev/null

# Finds how long it is since a reboot ended every process. A container's /proc/uptime is its host's,
# so the age of process 1 is taken. systemd itself outlives a soft reboot, so there it is the next
# oldest.
_v_print_uptime() (
  _v_read_stat /proc/self/stat && _v_now=$_v_born && _v_read_stat /proc/1/stat || exit
  _v_oldest=$_v_born
  if [ -d /run/systemd/system ]; then
    _v_oldest=$_v_now
    for _v_file in /proc/[0-9]*/stat; do
      if [ "$_v_file" = /proc/1/stat ] || ! _v_read_stat "$_v_file"; then continue; fi
      # The kernel's threads have no memory.
      if [ "$_v_size" != 0 ] && [ "$_v_born" -lt "$_v_oldest" ]; then _v_oldest=$_v_born; fi
    done
  fi
  echo "uptime $((_v_now - _v_oldest))"
)

# Whether another login may have seen another folder under this name.
_v_is_per_session() {
  _v_folder=$(cd "${_v_kept%/*}/" && pwd -P)/
  case $_v_folder in /run/user/* | /dev/shm/*) return ;; esac
  while read -r _v_rest _v_rest _v_device _v_root _v_point _v_rest; do
    case $_v_folder in
      "$_v_point"/*) grep -qF " $_v_device $_v_root " /proc/1/mountinfo || return 0 ;;
    esac
  done </proc/self/mountinfo
  false
}

# Whether a process has another file of the record's name open.
_v_is_held_elsewhere() {
  set --
  for _v_file in /proc/[0-9]*/fd/7; do
    [ "$_v_file" -ef /proc/self/fd/7 ] || set -- "$@" "$_v_file"
  done
  # shellcheck disable=SC2010
  [ $# -gt 0 ] && ls -l "$@" | grep -qF "${_v_record##*/}"
}

# Works out what it means that there was no record.
_v_judge_absence() {
  if [ -z "$_v_proc" ]; then
    echo lost unprovable
  elif _v_is_own_file "$_v_witness" || _v_is_held_elsewhere; then
    echo lost removed
  elif _v_is_per_session; then
    echo lost session
  else
    echo never
  fi
} 2>/dev/null

# Takes what the relays have to send, so that a dead link holds up neither them nor the step.
_v_drain() {
  [ -n "$_v_proc" ] || return 0
  for _v_process in $_v_relays; do
    if _v_lives "$_v_process" && [ -p "/proc/$_v_process/fd/1" ]; then
      cat "/proc/$_v_process/fd/1" 7>&- &
    fi
  done
} >/dev/null 2>&1

_v_tenths=0
_v_pause() {
  if [ $_v_tenths -lt 30 ] && sleep 0.1 2>/dev/null; then
    _v_tenths=$((_v_tenths + 1))
  else
    sleep 1
    _v_tenths=$((_v_tenths + 10))
  fi
}

# A record that names no process may be in the making. The runner notes `exit` before it goes, so
# the record is read after the look at it.
_v_is_running() {
  if [ -z "$_v_runner" ]; then [ $_v_tenths -lt 20 ]; else _v_lives "$_v_runner"; fi || return
  _v_read_record
  ! { _v_says exit || _v_says never || _v_says lost; }
}

_v_await_step() {
  _v_told=
  while _v_is_running; do
    if [ -n "$_v_runner" ] && [ -z "$_v_told" ]; then
      _v_mark running "$_v_runner"
      _v_told=yes
    fi
    _v_pause
  done
}

_v_has_ended() { grep -qF "$_v_step_token end" "$1"; } 2>/dev/null

# The relays end with the step, unless it has left a daemon that holds its streams.
_v_await_relays() {
  _v_read_record
  _v_says exit || return 0
  _v_tenths=0
  # shellcheck disable=SC2086
  while _v_any_lives $_v_relays && [ $_v_tenths -lt 100 ]; do
    if _v_has_ended "$_v_out" && _v_has_ended "$_v_err"; then break; fi
    _v_pause
  done
}

_v_mark_both begin
umask 077
if _v_create "$_v_record" && _v_open_record; then
  # The step can no longer start.
  _v_verdict=$(_v_judge_absence)
  echo "$_v_verdict"
  printf 'volley 1\n%s\n' "$_v_verdict" >&7
  if [ "$_v_verdict" = never ] && [ -O "$_v_dir" ]; then _v_owned=$_v_dir; fi
elif _v_open_record; then
  _v_note_process collector $$
  _v_read_record
  _v_drain
  _v_await_step
  _v_await_relays
else
  if [ -e "$_v_record" ]; then echo lost foreign; else echo lost unwritable; fi
  _v_end 0
fi
# The link may fail again at any moment.
_v_expire
if [ -n "$_v_proc" ] && ! _v_says exit; then _v_print_uptime; fi
cat "$_v_record"
if [ -n "$_v_workspace" ] && _v_is_own_file "$_v_workspace/log"; then cat "$_v_workspace/log"; fi
for _v_file in "$_v_out" "$_v_err" "$_v_both"; do
  _v_mark entry
  if _v_is_own_file "$_v_file"; then cat "$_v_file"; fi
done
_v_clean
_v_mark_both end 0
_v_await_release _v_release
