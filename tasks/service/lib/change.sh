# Carries out the actions that ensure.sh has chosen, and waits for each to take effect.

# After so many, a restart loop is not waited out.
MOST_CRASHES=3

service_apply() {
  validate_if_due
  read_clock
  change_ends=$((now + want_timeout * 100))
  if "$service_stale"; then
    change_setting daemon-reload
    # The reload can change what is needed, as when it makes a unit of a new init script.
    service_observe
    if "$service_stale" && [ "$service_state" != missing ]; then
      warn "systemd still wants a reload, so every run makes one; look for a unit file dated in the future"
    fi
    service_stale=false
    service_compare
    validate_if_due
  fi
  for change_action in $plan; do
    case $change_action in
      enable | disable) change_setting "$change_action" ;;
      stop) change_stop ;;
      reload) change_reload ;;
      *) change_start "$change_action" ;;
    esac
  done
}

service_unverified() {
  case $1 in
    enabled*) service_fail verify-failed "$service_manager reported success when asked to $choose_switch $want_name, but it is not ${choose_switch}d. Look at how it is set to start at boot." ;;
    service_state) [ "$choose_move" = stop ] || change_died "$choose_move" ;;
  esac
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
  change_was=$enabled:$enabled_in_part
  provider_do "$1"
  change_status=$?
  provider_read_enabled
  if [ "$1:$change_status" = daemon-reload:0 ] || [ "$enabled:$enabled_in_part" != "$change_was" ]; then
    change_note "$1"
  elif [ "$1" = daemon-reload ]; then
    change_refused "reload the unit files for"
  elif [ "$change_status" = 0 ]; then
    service_unverified enabled
  else
    change_refused "$1"
  fi
}

change_refused() {
  change_said=$(printf '%s\n' "$provider_output" | grep '[^[:space:]]' | grep -v '^See ' | tail -n 1 | cut -c 1-300)
  [ "$change_status" != "$TIMED_OUT" ] || change_said="no answer in time"
  change_said=${change_said:-status $change_status}
  service_fail service-failed "Could not $1 $want_name: ${change_said%.}. It is $service_state ($service_detail). Fix that first."
}

change_stop() {
  change_send stop
  until change_is_down; do
    [ "$change_status" = 0 ] || change_refused stop
    change_has_time || change_too_slow stop
    pause
    read_state
  done
  [ "$service_state" != failed ] || warn "$want_name did not stop cleanly ($service_detail)"
}

change_is_down() {
  case $service_state:$service_is_split in stopped:false | failed:false | missing:*) ;; *) return 1 ;; esac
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
  read_clock
  change_sent_at=$now
  until change_is_up; do
    if [ "$service_state:$change_status:$service_is_job" = stopped:0:true ] && [ "$unit_result" = success ]; then
      change_check_job "$1"
      return
    fi
    case $service_state in stopped | failed | missing) change_may_be_early || change_died "$1" ;; esac
    [ $((service_restarts - change_first_restarts)) -lt "$MOST_CRASHES" ] || change_loops "$1"
    if ! change_has_time; then
      case $service_restarts:$service_detail in [1-9]* | *auto-restart*) change_loops "$1" ;; esac
      change_too_slow "$1"
    fi
    pause
    read_state
  done
  provider_check_dependents
  reload_forget_draft
  watch_warn_if_endless start
}

# A job that has ended well may yet have been there only to start units that are part of it.
change_check_job() {
  warn "$want_name is a job that has run to its end, so every run that wants it running starts it again"
  unit_kind=group
  service_read_members
  [ -n "$service_members" ] || return 0
  change_has_time
  change_steady=$((now + STEADY_SECONDS * 100))
  while [ "$service_state" != failed ]; do
    if [ "$service_state" = stopping ]; then
      change_has_time || change_too_slow "$1"
      change_steady=$((now + STEADY_SECONDS * 100))
    fi
    read_clock
    [ "$now" -lt "$change_steady" ] || return 0
    pause
    read_state
    unit_kind=group
    service_read_members
  done
  change_died "$1"
}

# The daemon of an init script may need a moment before the script's status knows of it.
change_may_be_early() {
  read_clock
  [ "$service_is_split:$service_members" = true: ] && [ $((now - change_sent_at)) -lt $((RECOVERED_SECONDS * 100)) ]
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
  [ "$service_state:$service_is_split" = running:false ] || return 1
  if [ "$service_restarts" -gt 0 ]; then stays_up "$RECOVERED_SECONDS"; else stays_up "$STEADY_SECONDS"; fi
}

change_died() {
  service_fail service-failed "Could not $1 $want_name: it did not stay running ($service_detail). Fix the cause in its log first."
}

change_loops() {
  service_fail service-failed "Could not $1 $want_name: it keeps crashing and being restarted ($service_detail). Fix the cause in its log first."
}

change_too_slow() {
  service_fail service-timeout "$want_name did not $1 within $want_timeout s, and is $service_state ($service_detail). It has been left to go on; see what it waits for, or raise timeout."
}
