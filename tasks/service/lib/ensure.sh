# The way in to the service code: looks, works out what is to be done, and ends there if nothing is.
#
# A caller sets the want_* variables (see init.sh) and calls service_ensure, which returns with a
# sentence in $outcome or ends the task with an error.
#
# systemd.sh and scripts.sh each give a provider:
#   provider_read            as read_service; also sets service_id (the same for all of its names),
#                          service_life (differs from one start to the next), service_restarts (by
#                          the manager), service_masked and service_stale (needs daemon-reload)
#   provider_read_enabled    sets enabled to true, false, or null if that cannot be set
#   provider_read_start      sets started_at, in microseconds and never late, and started_roughly if
#                          that is only to the second
#   provider_do ACTION       fails with its status and provider_output; $TIMED_OUT once time is up
#   provider_has_finished    whether it has stopped because it is a job and has done its work
#   provider_log             prints its last log lines

# How long a service must stay up to count as running: after a start, and after a crash.
STEADY_SECONDS=1
RECOVERED_SECONDS=5

load volley/parameters.sh volley/platform.sh volley/checks.sh volley/claims.sh volley/services.sh service/request.sh service/watch.sh
load service/change.sh

service_state=unknown enabled=null actions='' provider_output=''

report_state() {
  field_text status "${service_state#unknown}"
  field enabled "$enabled"
  report_abort
}

report_abort() {
  # shellcheck disable=SC2086
  json_words $actions
  field actions "$json"
}

service_ensure() {
  service_check_request
  find_service_manager
  if [ "$service_manager" = systemd ]; then
    load service/systemd.sh
  else
    load service/scripts.sh
  fi
  look
  if [ "$want_action" = status ]; then
    describe_state ''
    return
  fi
  # What is seen half way through another run's restart is no reason to do nothing.
  if ! claim_held "service.$service_id"; then
    decide
    if [ -z "$plan" ] && ! claim_held "service.$service_id"; then
      describe_state 'already '
      return
    fi
  fi
  if dry_run; then service_predict; else service_change; fi
}

read_state() {
  provider_read
  [ "$service_state" != unknown ] ||
    service_fail service-query-failed "Could not read the state of $want_name: $service_detail. Check the service manager, and that this user may ask it."
}

look() {
  read_state
  if [ "$service_state" = running ] && [ "$service_restarts" -gt 0 ]; then look_through_crashes; fi
  provider_read_enabled
}

# A service in a restart loop is running for part of each round.
look_through_crashes() {
  provider_read_start
  look_left=$((started_at / 1000000 + RECOVERED_SECONDS - $(date +%s)))
  [ "$look_left" -gt 0 ] && [ "$look_left" -le "$RECOVERED_SECONDS" ] || return 0
  stays_up "$look_left" || [ "$service_state" != running ] || service_state=starting
}

# stays_up SECONDS
stays_up() {
  read_clock
  stays_until=$((now + $1 * 100)) stays_life=$service_life
  while [ "$now" -lt "$stays_until" ]; do
    pause
    read_state
    [ "$service_state:$service_life" = "running:$stays_life" ] || return 1
    read_clock
  done
}

# Sets $plan to the actions that are needed, in order, and $reason to the cause of a restart.
decide() {
  plan='' reason='' decide_move='' decide_switch=''
  case $want_state:$service_state in
    stopped:stopped | stopped:failed | stopped:missing | :stopped | :failed | :stopping | :missing) ;;
    stopped:*) decide_move=stop ;;
    running:stopped | running:failed | running:missing) decide_move=start ;;
    *)
      if "$want_refresh" || watch_has_changed; then
        decide_move=restart
      elif [ "$want_state:$service_state" != running:running ] && [ -n "$want_state" ]; then
        decide_move=start
      fi
      ;;
  esac
  case $want_enabled:$enabled in
    true:false) decide_switch=enable ;;
    false:true) decide_switch=disable ;;
  esac
  plan="$decide_switch${decide_switch:+${decide_move:+ }}$decide_move"
  # What the manager says of a unit that it has yet to reload is no ground for refusing it.
  if "$service_stale"; then plan="daemon-reload${plan:+ $plan}"; else decide_refusals; fi
}

decide_refusals() {
  if [ "$service_state" = missing ]; then
    service_fail service-not-found "There is no service $want_name. Check the name, or install its package first."
  elif "$service_masked"; then
    case $plan in
      enable* | *start) service_fail service-masked "$want_name is masked, so it cannot be started or enabled. Find out why, then run 'systemctl unmask $service_id'." ;;
    esac
  elif [ -n "$want_enabled" ] && [ "$enabled" = null ]; then
    warn "$want_name has no setting for starting at boot, so enable has no effect"
  fi
}

# describe_state ADVERB
describe_state() {
  case $service_state in
    missing) outcome="there is no service $want_name"; return ;;
    failed) outcome="$want_name has failed and is not running" ;;
    *) outcome="$want_name is ${want_state:+$1}$service_state" ;;
  esac
  case $service_masked:$enabled in
    true:*) outcome="$outcome (masked)" ;;
    *:true) outcome="$outcome (enabled)" ;;
    *:false) outcome="$outcome (disabled)" ;;
  esac
}

# service_fail KIND MESSAGE: the message gains the last log lines.
service_fail() {
  service_log=
  case $service_state in
    missing | unknown) ;;
    *) service_log=$(provider_log 2>/dev/null | tr -d '\000\r' | grep '[^[:space:]]' | tail -n 10 | cut -c 1-300) ;;
  esac
  detail_text state "$service_detail"
  detail_text log "$service_log"
  fail "$1" "$2${service_log:+$NEWLINE$service_log}"
}
