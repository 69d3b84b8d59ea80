# The provider for systemd. ensure.sh describes the functions.

service_properties=$service_properties,Id,Type,Result,NRestarts,NeedDaemonReload,ConditionResult,TriggeredBy
service_properties=$service_properties,ConditionTimestampMonotonic,InactiveExitTimestampMonotonic

# unit_property NAME: sets unit_value from the last answer.
unit_property() {
  unit_value=$NEWLINE$service_answer
  case $unit_value in *"$NEWLINE$1="*) ;; *) unit_value=; return ;; esac
  unit_value=${unit_value#*"$NEWLINE$1="}
  unit_value=${unit_value%%"$NEWLINE"*}
}

provider_read() {
  read_service "$want_name"
  [ "$service_state" != unknown ] || return 0
  unit_property Id; service_id=${unit_value:-$want_name}
  unit_property Type; unit_type=$unit_value
  unit_property TriggeredBy; unit_triggers=$unit_value
  unit_property InactiveExitTimestampMonotonic; service_life=$unit_value
  unit_property NRestarts; service_restarts=${unit_value:-0}
  unit_property Result; unit_result=${unit_value:-success}
  unit_property ConditionTimestampMonotonic
  if [ "${unit_value:-0}" != 0 ] && [ "$service_state" = stopped ]; then
    unit_property ConditionResult
    [ "$unit_value" != no ] || unit_result="a condition is not met"
  fi
  [ "$unit_result" = success ] || service_detail="$service_detail, $unit_result"
  [ "$service_load" = loaded ] || service_detail="$service_detail, $service_load"

  service_masked=false service_stale=false
  [ "$service_load" != masked ] || service_masked=true
  unit_property NeedDaemonReload
  # Only a reload makes a unit of a new init script.
  if [ "$unit_value" = yes ] || { [ "$service_state" = missing ] && [ -x "/etc/init.d/${service_id%.service}" ]; }; then
    service_stale=true
  fi
}

provider_read_enabled() {
  unit_value=$(within "$SERVICE_QUERY_SECONDS" systemctl is-enabled -- "$service_id" 2>/dev/null)
  case ${unit_value##*"$NEWLINE"} in
    enabled) enabled=true ;;
    disabled | enabled-runtime | linked* | masked*) enabled=false ;;
    *) enabled=null ;;
  esac
  # Older versions go on calling a unit missing, once another has named it, though its file has come.
  if [ "$service_state" = missing ] && [ "$enabled" != null ]; then service_stale=true; fi
}

# The main process's start counts where it is known, since ExecStartPre often touches the
# configuration. That of a forking service is noted only when it is ready, which is too late.
provider_read_start() {
  set -- --property=InactiveExitTimestamp,ExecMainStartTimestamp -- "$service_id"
  started_at=0 started_roughly=false
  # The option came with systemd 248.
  if ! unit_times=$(within "$SERVICE_QUERY_SECONDS" systemctl show --timestamp=us+utc "$@" 2>/dev/null); then
    started_roughly=true
    unit_times=$(within "$SERVICE_QUERY_SECONDS" env TZ=UTC systemctl show "$@" 2>&1) ||
      service_fail service-query-failed "Could not read when $want_name was started: ${unit_times:-no answer}. Check the service manager."
  fi
  each_line "$unit_times" unit_read_time
}

unit_read_time() {
  case $unit_type:$1 in forking:ExecMain*) return ;; esac
  # shellcheck disable=SC2086
  set -- $1
  [ $# = 4 ] && unit_seconds=$(date -u -d "$2 ${3%.*}" +%s) || return 0
  unit_time=${unit_seconds}000000
  case $3 in *.??????) unit_time=$unit_seconds${3#*.} ;; esac
  [ "$unit_time" -le "$started_at" ] || started_at=$unit_time
}

# Ending systemctl at the deadline, or with the task, leaves its job to go on.
provider_do() {
  case $1:$service_state in
    daemon-reload:*) unit_call "$SERVICE_QUERY_SECONDS" daemon-reload; return ;;
    *able:*) unit_call "$SERVICE_QUERY_SECONDS" "$1" -- "$service_id"; return ;;
    # One that has hit its start limit would be refused.
    start:failed) unit_forget_failure ;;
    stop:*) [ -z "$unit_triggers" ] || warn "$unit_triggers can start $want_name again" ;;
  esac
  change_has_time
  unit_call "$change_left" "$1" -- "$service_id" || return
  # systemd counts a start that is called off as a failure.
  [ "$1:$service_state" != stop:starting ] || unit_forget_failure
}

unit_forget_failure() { unit_call "$SERVICE_QUERY_SECONDS" reset-failed -- "$service_id" || :; }

# unit_call SECONDS ARG...
unit_call() {
  unit_seconds=$1
  shift
  provider_output=$(within "$unit_seconds" systemctl --no-ask-password "$@" 2>&1)
}

provider_has_finished() { [ "$unit_type:$unit_result" = oneshot:success ]; }

provider_log() {
  within 5 journalctl --sync >/dev/null
  unit_log=$(within "$SERVICE_QUERY_SECONDS" journalctl --quiet --no-pager --output=cat --lines=200 --unit="$service_id")
  # A loop repeats itself, and systemd's own lines would crowd out the one that says why.
  printf '%s\n' "${unit_log:-$provider_output}" | awk '
    { line[NR] = $0; sub(/restart counter is at [0-9]+/, ""); key[NR] = $0; last[$0] = NR }
    END { for (i = 1; i <= NR; i++) if (last[key[i]] == i) print line[i] }'
}
