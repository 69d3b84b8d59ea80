# Preflight: the list of checks and their verdict, and the checks of privilege and of locks.
#
# A check records its outcome and never ends the task, so that one run reports every failure.

load volley/deadline.sh

checks_patience_ends=
checks_uid=
checks_advice=${checks_advice:-let it finish, or raise lock_timeout}

checks_reset() {
  checks_json='' checks_report='' checks_failed_names='' checks_mounts=$NEWLINE
  checks_count=0 checks_failures=0
}

# check_passed NAME MESSAGE
check_passed() { checks_record "$1" true "$2"; }

# check_failed NAME MESSAGE
check_failed() {
  checks_record "$1" false "$2"
  checks_failures=$((checks_failures + 1))
  checks_failed_names="$checks_failed_names $1"
  checks_report="$checks_report$NEWLINE$1: $2"
}

checks_record() {
  json_string "$3"
  checks_json="$checks_json,{\"name\":\"$1\",\"ok\":$2,\"message\":$json}"
  checks_count=$((checks_count + 1))
}

# Ends the task if a check has failed.
checks_enforce() {
  [ "$checks_failures" -gt 0 ] || return 0
  detail checks "[${checks_json#,}]"
  fail preflight-failed "$checks_failures of $checks_count preflight checks failed:$checks_report"
}

# checks_run FUNCTION [SECONDS COMMAND...]: runs FUNCTION's checks, then that of a lock, which
# COMMAND tests as claim_held does. Waiting is pointless once another check has failed, and makes
# their answers stale, so they are run again after it.
checks_run() {
  checks_function=$1 checks_seconds=${2-}
  shift $(($# > 1 ? 2 : 1))
  while :; do
    checks_reset
    "$checks_function"
    [ $# -gt 0 ] || return 0
    if ! "$@"; then
      check_passed lock "no other process holds $lock_name"
      return
    elif [ "$checks_failures" -gt 0 ]; then
      check_failed lock "$lock_holder holds $lock_file; let it finish"
      return
    elif ! checks_may_wait "$checks_seconds"; then
      check_still_locked "$checks_seconds"
      return
    fi
    pause
    while "$@" && checks_may_wait "$checks_seconds"; do pause; done
  done
}

# check_still_locked SECONDS
check_still_locked() { check_failed lock "$lock_holder still holds $lock_file after $1 s; $checks_advice"; }

# checks_may_wait SECONDS: one clock, started by the first call, covers all of a task's waits.
checks_may_wait() {
  read_clock
  checks_patience_ends=${checks_patience_ends:-$((now + $1 * 100))}
  [ "$now" -lt "$checks_patience_ends" ]
}

is_root() {
  checks_uid=${checks_uid:-$(id -u)}
  [ "$checks_uid" = 0 ]
}

check_privilege() {
  if is_root; then
    check_passed privilege "running as root"
    return
  fi
  checks_user=$(id -un 2>/dev/null) || checks_user="uid $(id -u)"
  if dry_run; then
    warn "a real run needs root and this one is running as $checks_user; add --run-as root"
  else
    check_failed privilege "running as $checks_user, not as root; add --run-as root"
  fi
}
