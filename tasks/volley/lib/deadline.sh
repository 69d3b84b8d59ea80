# Time: a clock, a short pause, and commands that are ended when they take too long.

TIMED_OUT=124
deadline_tool=

# Sets $now, in hundredths of a second. Uptime comes first since it cannot be set back.
read_clock() {
  if [ -r /proc/uptime ]; then
    read -r now _ </proc/uptime
    now=$((${now%.*} * 100 + 1${now#*.} - 100))
  else
    now=$(($(date +%s) * 100))
  fi
}

# POSIX promises only whole seconds.
pause() { sleep 0.2 2>/dev/null || sleep 1; }

# Finds out, once, whether `timeout` will do. A subshell forgets the answer, so a function that is
# about to call `within` in several of them calls this first.
find_deadline_tool() {
  [ -z "$deadline_tool" ] || return 0
  deadline_tool=poll
  if timeout --foreground -k 1 9 true >/dev/null 2>&1; then deadline_tool=timeout; fi
}

# within SECONDS PROGRAM ARG...: the program's status, or $TIMED_OUT. Its stdin is empty.
# The program stays in the task's process group, where the runner's signals reach it.
within() {
  find_deadline_tool
  if [ "$deadline_tool" = poll ]; then
    deadline_poll "$@"
    return
  fi
  read_clock
  deadline_end=$((now + $1 * 100))
  timeout --foreground -k 2 "$@" </dev/null
  set -- $?
  # timeout has another status for a program that needed SIGKILL.
  read_clock
  [ "$1" != 137 ] || [ "$now" -lt "$deadline_end" ] || return "$TIMED_OUT"
  return "$1"
}

deadline_poll() {
  read_clock
  deadline_end=$((now + $1 * 100))
  shift
  "$@" </dev/null &
  deadline_job=$!
  # Most programs are done before the first full pause would be.
  sleep 0.02 2>/dev/null
  while kill -0 "$deadline_job" 2>/dev/null; do
    read_clock
    if [ "$now" -ge "$deadline_end" ]; then
      kill "$deadline_job" && sleep 1 && kill -9 "$deadline_job"
      wait "$deadline_job"
      return "$TIMED_OUT"
    fi 2>/dev/null
    pause
  done
  wait "$deadline_job"
}
