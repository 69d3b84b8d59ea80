# The task `service` for the driver: what state it is in, and which actions that calls for.
#
# A caller sets the want_* variables (see init.sh) and calls service_ensure.
#
# systemd.sh and scripts.sh each give a provider:
#   provider_read           as read_service; also sets service_id (the same for all of its names),
#                           service_stale (needs daemon-reload) and service_is_job (ends by itself)
#   provider_read_enabled   sets enabled to true, false, or null if that cannot be set; and
#                           enabled_in_part, service_masked, service_is_gone (has lost its file)
#                           and enabled_by_remains (only old links give it such a setting)
#   provider_refuse         refuses the actions in $plan if the manager would
#   provider_read_start     sets started_at, in microseconds and never late, and started_roughly if
#                           that is only to the second
#   provider_read_process   sets provider_pid to its main process, if that is known, and
#                           provider_start_files to the files that only a start reads, one a line
#   provider_do ACTION      fails with its status and provider_output; $TIMED_OUT once time is up
#   provider_check_dependents   fails if a restart has left down a service that it took along
#   provider_log            prints its last log lines

# How long a service must stay up to count as running: after a start, and after a crash.
STEADY_SECONDS=1
RECOVERED_SECONDS=5

load volley/driver.sh volley/parameters.sh volley/claims.sh volley/services.sh
load service/request.sh service/watch.sh service/foreseen.sh service/change.sh
load service/reload.sh service/validate.sh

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
  if [ "$service_manager" = systemd ]; then load service/systemd.sh; else load service/scripts.sh; fi
  checks_advice="let it finish, or raise timeout"
  converge service "$want_timeout"
  if dry_run && "$changed" && validate_is_due; then outcome="$outcome; validate was not run"; fi
}

service_observe() {
  read_state
  if [ "$service_state" = running ] && [ "$service_restarts" -gt 0 ]; then look_through_crashes; fi
  provider_read_enabled
  if dry_run; then foresee_unit_file; fi
  claim=service.$service_id
  # What is seen half way through another run's restart is no reason to do nothing.
  if [ "$want_action" != status ] && claim_held "$claim"; then in_flux=true; fi
}

read_state() {
  provider_read
  [ "$service_state" != unknown ] ||
    service_fail service-query-failed "Could not read the state of $want_name: $service_detail. Check the service manager, and that this user may ask it."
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

# Sets $plan to the actions that are still needed, in order. $actions has those already taken.
service_compare() {
  plan='' reason='' choose_move=''
  if [ "$want_action" != status ]; then
    choose_actions
    refuse_the_impossible
    if "$service_stale"; then plan="daemon-reload${plan:+ $plan}"; fi
  fi
  if [ -z "$actions$plan" ]; then
    describe_state
    return
  fi

  describe_actions ''
  compare_intent=$outcome
  describe_actions ed
  intend "$compare_intent" "$outcome"
  expect actions "$actions${actions:+${plan:+ }}$plan"
  case $plan in
    *start) if "$service_is_job"; then expect service_state stopped; else expect service_state running; fi ;;
    reload | *' reload') expect service_state running ;;
    *stop) if "$service_is_gone"; then expect service_state missing failed; else expect service_state stopped failed; fi ;;
  esac
  case $plan in
    *enable*) expect enabled true; expect enabled_in_part false ;;
    *disable*) if "$enabled_by_remains"; then expect enabled null; else expect enabled false null; fi ;;
  esac
}

service_check() { check_privilege; }

# Sets $plan, and $reason to the cause of a restart or a reload.
choose_actions() {
  choose_move='' choose_switch=''
  case $want_state:$service_state:$service_is_split in
    stopped:stopped:false | stopped:failed:false | stopped:missing:*) ;;
    stopped:*) choose_move=stop ;;
    running:missing:* | running:stopped:* | running:failed:false) choose_move=start ;;
    :missing:* | :stopped:* | :failed:false | :stopping:*) ;;
    *)
      # Of a failed service, only the members that still run have anything to read again.
      [ "$service_state:$service_members" = failed: ] || choose_renewal
      if [ -z "$choose_move" ] && [ -n "$want_state" ] && [ "$service_state:$service_is_split" != running:false ]; then
        choose_move=start
      fi
      ;;
  esac
  case $want_enabled:$enabled:$enabled_in_part in
    true:false:* | true:true:true) choose_switch=enable ;;
    false:true:*) choose_switch=disable ;;
  esac
  plan="$choose_switch${choose_switch:+${choose_move:+ }}$choose_move"
}

# Sets choose_move if a service that is up must read its files again.
choose_renewal() {
  if "$want_refresh"; then
    choose_move=restart
  elif [ "$want_action" = reload ]; then
    reload_or_restart
  elif [ "$want_on_change" = reload ]; then
    reload_choose_for_watch
  else
    watch_has_changed && choose_move=restart
  fi
}

refuse_the_impossible() {
  # What is left of a service whose file has gone can still be stopped and disabled.
  if "$service_is_gone"; then
    case $want_enabled:$service_state:$plan in
      true:* | *start | *reload | *:missing: | *:stopped:)
        service_fail service-not-found "There is no service $want_name. Check the name, or install its package first."
        ;;
    esac
  elif "$service_masked"; then
    case $plan in
      enable* | *start | *reload) service_fail service-masked "$want_name is masked, so it cannot be started or enabled. Find out why, then run 'systemctl unmask $service_id'." ;;
    esac
  else
    provider_refuse
  fi
  [ "$choose_move" != reload ] || reload_warn_of_due_restart
}

describe_state() {
  case $service_state:$want_state in
    missing:*) settled "there is no service $want_name"; return ;;
    failed:*) outcome="$want_name has failed and is not running" ;;
    *) outcome="$want_name is ${want_state:+already }$service_state" ;;
  esac
  [ "$service_state" != failed ] || [ -z "$service_members" ] || outcome="$want_name has failed (${service_detail#*; })"
  case $service_masked:$enabled in
    true:*) outcome="$outcome (masked)" ;;
    *:true) outcome="$outcome (enabled)" ;;
    *:false) outcome="$outcome (disabled)" ;;
  esac
  settled "$outcome"
}

# describe_actions SUFFIX: sets $outcome, such as `enabled and restarted shop`.
describe_actions() {
  outcome='' describe_reload=''
  for describe_action in $actions $plan; do
    case $1:$describe_action in
      *:daemon-reload) describe_reload="reload$1 the unit files"; continue ;;
      ed:stop) describe_action=stopp ;;
      ed:*) describe_action=${describe_action%e} ;;
    esac
    outcome="${outcome:+$outcome and }$describe_action$1"
  done
  [ -n "$outcome" ] || outcome="$describe_reload of" describe_reload=''
  outcome="${describe_reload:+$describe_reload, then }$outcome $want_name${reason:+, as $reason}"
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
