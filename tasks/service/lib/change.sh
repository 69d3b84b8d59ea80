# Carries out what ensure.sh has decided, as the only run that is changing this service, and verifies it.

# After so many, a restart loop is not waited out.
MOST_CRASHES=3

service_predict() {
  if claim_held "service.$service_id"; then
    warn "$lock_holder is changing $want_name, so a real run would wait and look again"
  fi
  decide
  if [ -z "$plan" ]; then
    describe_state 'already '
    return
  fi
  checks_run check_privilege
  changed=true actions=$plan
  case $plan in *start) service_state=running ;; *stop) service_state=stopped ;; esac
  case $plan in *enable*) enabled=true ;; *disable*) enabled=false ;; esac
  describe_actions ''
  outcome="would $outcome"
}

service_change() {
  change_claim || return 0
  look
  decide
  read_clock
  change_ends=$((now + want_timeout * 100))
  if "$service_stale"; then
    change_setting daemon-reload
    look
    if "$service_stale" && [ "$service_state" != missing ]; then
      warn "systemd still wants a reload, so every run makes one; look for a unit file dated in the future"
    fi
    service_stale=false
    decide
  fi
  for change_action in $plan; do
    case $change_action in
      enable | disable) change_setting "$change_action" ;;
      stop) change_stop ;;
      *) change_start "$change_action" ;;
    esac
  done
  claim_release
  if [ -n "$actions" ]; then describe_actions ed; else describe_state 'already '; fi
}

# Fails, with $outcome, if the run that it waited for has left nothing to do.
change_claim() {
  while :; do
    if claim_held "service.$service_id"; then
      change_await_holder
      look
      decide
      describe_state 'already '
      [ -n "$plan" ] || return 1
    fi
    checks_run check_privilege
    checks_enforce
    claim_take "service.$service_id" "change $want_name" && return
  done
}

change_await_holder() {
  while claim_held "service.$service_id"; do
    if ! checks_may_wait "$want_timeout"; then
      checks_run check_privilege
      check_failed lock "$lock_holder still holds $lock_file after $want_timeout s; let it finish, or raise timeout"
      checks_enforce
    fi
    pause
  done
}

# Sets change_left to the seconds that remain, and to 1 when it fails because none do.
change_has_time() {
  read_clock
  change_left=$(((change_ends - now + 99) / 100))
  [ "$change_left" -le 0 ] || return 0
  change_left=1
  return 1
}

change_note() { changed=true actions="${actions:+$actions }$1"; }

# change_setting daemon-reload|enable|disable
change_setting() {
  provider_do "$1"
  change_status=$?
  provider_read_enabled
  case $1:$change_status:$enabled in
    daemon-reload:0:* | enable:*:true | disable:*:false) change_note "$1" ;;
    daemon-reload:*) change_refused "reload the unit files for" ;;
    *:0:*) service_fail verify-failed "$service_manager reported success when asked to $1 $want_name, but it is not $1d. Look at how it is set to start at boot." ;;
    *) change_refused "$1" ;;
  esac
}

change_refused() {
  change_said=$(printf '%s\n' "$provider_output" | grep '[^[:space:]]' | grep -v '^See ' | tail -n 1 | cut -c 1-300)
  [ "$change_status" != "$TIMED_OUT" ] || change_said="no answer in time"
  change_said=${change_said:-status $change_status}
  service_fail service-failed "Could not $1 $want_name: ${change_said%.}. It is $service_state ($service_detail). Mend that first."
}

change_stop() {
  change_send stop
  until [ "$service_state" = stopped ] || [ "$service_state" = failed ] || [ "$service_state" = missing ]; do
    [ "$change_status" = 0 ] || change_refused stop
    change_has_time || change_too_slow stop
    pause
    read_state
  done
  [ "$service_state" != failed ] || warn "$want_name did not stop cleanly ($service_detail)"
}

# change_start start|restart
change_start() {
  watch_let_clock_pass
  change_send "$1"
  # An error that has left it as it was, such as a dependency's, is not in its own log.
  if [ "$change_status" != 0 ] && [ "$service_state:$service_life" = "$change_found" ]; then
    change_refused "$1"
  fi
  change_first_restarts=$service_restarts
  until change_is_up; do
    if [ "$service_state" = stopped ] && [ "$change_status" = 0 ] && provider_has_finished; then
      warn "$want_name is a job that has run to its end, so every run that wants it running starts it again"
      return
    fi
    case $service_state in stopped | failed | missing) change_died "$1" ;; esac
    [ $((service_restarts - change_first_restarts)) -lt "$MOST_CRASHES" ] || change_loops "$1"
    if ! change_has_time; then
      case $service_restarts:$service_detail in [1-9]* | *auto-restart*) change_loops "$1" ;; esac
      change_too_slow "$1"
    fi
    pause
    read_state
  done
  watch_warn_if_endless
}

change_send() {
  change_found=$service_state:$service_life
  change_note "$1"
  provider_do "$1"
  change_status=$?
  read_state
  [ "$change_status" = "$TIMED_OUT" ] || return 0
  case $1:$service_detail in *start:*auto-restart*) change_loops "$1" ;; esac
  change_too_slow "$1"
}

change_is_up() {
  [ "$service_state" = running ] || return 1
  if [ "$service_restarts" -gt 0 ]; then stays_up "$RECOVERED_SECONDS"; else stays_up "$STEADY_SECONDS"; fi
}

change_died() {
  service_fail service-failed "Could not $1 $want_name: it did not stay running ($service_detail). Mend the cause in its log first."
}

change_loops() {
  service_fail service-failed "Could not $1 $want_name: it keeps crashing and being restarted ($service_detail). Mend the cause in its log first."
}

change_too_slow() {
  service_fail service-timeout "$want_name did not $1 within $want_timeout s, and is $service_state ($service_detail). It has been left to go on; see what it waits for, or raise timeout."
}

# describe_actions SUFFIX: sets $outcome, such as `enabled and restarted shop`.
describe_actions() {
  outcome=
  for change_action in ${actions#daemon-reload}; do
    case $1:$change_action in ed:stop) change_action=stopp ;; ed:*) change_action=${change_action%e} ;; esac
    outcome="${outcome:+$outcome and }$change_action$1"
  done
  case $actions in
    daemon-reload) outcome="reload$1 the unit files of" ;;
    daemon-reload*) outcome="reload$1 the unit files, then $outcome" ;;
  esac
  outcome="$outcome $want_name${reason:+, as $reason}"
}
