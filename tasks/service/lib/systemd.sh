# The provider for systemd. ensure.sh describes the functions.

load service/unit_links.sh service/unit_obstacles.sh

service_properties=$service_properties,NeedDaemonReload,FragmentPath,DropInPaths,LoadError
service_properties=$service_properties,TriggeredBy,WantedBy,RequiredBy,UpheldBy
service_id='' unit_dependents=''

case $want_name in
  *@ | *@.service | *@.socket | *@.timer) invalid name "is that of a template; name one of its instances, as in ${want_name%@*}@INSTANCE" ;;
esac

# Once the unit's own name is known it is used, since an alias goes when the unit is disabled.
provider_read() {
  read_service "${service_id:-$want_name}"
  [ "$service_state" != unknown ] || return 0
  unit_property Id; service_id=${unit_value:-$want_name}
  service_stale=false service_is_job=false
  [ "$unit_kind" != job ] || service_is_job=true
  unit_property NeedDaemonReload
  if [ "$unit_value" = yes ] || unit_has_unread_drop_in; then service_stale=true; fi
}

# systemd looks for drop-ins only in the folders that existed at its last reload.
unit_has_unread_drop_in() {
  unit_property LoadState
  [ "$unit_value" = loaded ] || return 1
  unit_property DropInPaths
  set +f
  set -- "/etc/systemd/system/$service_id.d"/*.conf
  set -f
  for unit_drop_in; do
    # systemd quotes a path that has other characters.
    case ${unit_drop_in##*/} in *[!A-Za-z0-9_.@-]*) continue ;; esac
    case "$unit_value " in *"/${unit_drop_in##*/}"[\ \"]*) continue ;; esac
    [ ! -s "$unit_drop_in" ] || return 0
  done
  return 1
}

provider_refuse() {
  # What systemd says of a unit that it has yet to reload is no ground for refusing it.
  "$service_stale" || [ "$service_state" = missing ] || [ -z "$choose_move" ] || unit_refuse_move
  [ "$want_enabled" != false ] || unit_refuse_vendor_link
  [ -n "$want_enabled" ] && [ "$enabled" = null ] && [ "$service_state" != missing ] || return 0
  # systemd takes the alias of a unit whose file lies elsewhere for a unit of its own.
  [ "$unit_switch" != alias ] || invalid name "is an alias, which has no setting for starting at boot; give the unit's own name"
  set --
  for unit_relation in WantedBy RequiredBy UpheldBy TriggeredBy; do
    unit_property "$unit_relation"
    [ -z "$unit_value" ] || set -- "$@" "$unit_value"
  done
  case $want_enabled:$# in
    true:0) service_fail service-static "$want_name has no setting for starting at boot, and no other unit starts it, so it cannot be enabled. Give its unit file a section [Install], or leave enable out." ;;
    false:0) ;;
    false:*) service_fail service-static "$want_name has no setting for starting at boot, and is started by $*, so it cannot be disabled. Disable that or mask $service_id, or leave enable out." ;;
    *) warn "$want_name has no setting for starting at boot, so enable has no effect; it is started by $*" ;;
  esac
}

# A group has the files of all its members, and the process of the first.
provider_read_process() {
  provider_pid='' provider_start_files=''
  # shellcheck disable=SC2086
  each_line "$(within "$SERVICE_QUERY_SECONDS" systemctl show \
    --property=MainPID,FragmentPath,SourcePath,DropInPaths,EnvironmentFiles,ExecStart -- $service_members "$service_id" 2>/dev/null)" \
    unit_read_process_line
}

unit_read_process_line() {
  unit_paths=${1#*=}
  case $1 in
    MainPID=0) return ;;
    MainPID=*)
      provider_pid=${provider_pid:-$unit_paths}
      reload_add_program "$unit_paths"
      return
      ;;
    ExecStart=*) unit_paths=${unit_paths#*path=}; unit_paths=${unit_paths%% ;*} ;;
  esac
  for unit_start_file in $unit_paths; do
    case $unit_start_file in /*) provider_start_files=$provider_start_files$NEWLINE$unit_start_file ;; esac
  done
}

# A group has been started when the first of its members was.
provider_read_start() {
  started_at='' started_roughly=false
  for unit_name in ${service_members:-$service_id}; do
    unit_read_start "$unit_name"
    [ "$unit_started_at" -ge "${started_at:-$((unit_started_at + 1))}" ] || started_at=$unit_started_at
  done
}

# The main process's start counts where it is known, since ExecStartPre often touches the
# configuration. That of a forking service is noted only when it is ready, which is too late.
unit_read_start() {
  set -- --property=Type,InactiveExitTimestamp,ExecMainStartTimestamp -- "$1"
  # The option came with systemd 247, and until 250.4 it gives local time; hence TZ.
  if ! unit_times=$(within "$SERVICE_QUERY_SECONDS" env TZ=UTC systemctl show --timestamp=us+utc "$@" 2>/dev/null); then
    started_roughly=true
    unit_times=$(within "$SERVICE_QUERY_SECONDS" env TZ=UTC systemctl show "$@" 2>&1) ||
      service_fail service-query-failed "Could not read when $want_name was started: ${unit_times:-no answer}. Check the service manager."
  fi
  unit_started_at=0
  each_line "$unit_times" unit_read_time
}

# A line is NAME=WEEKDAY DATE TIME ZONE. A zone other than UTC can only be the host's own.
unit_read_time() {
  case $unit_times:$1 in *Type=forking*:ExecMain*) return ;; esac
  # shellcheck disable=SC2086
  set -- $1
  [ $# = 4 ] || return 0
  if [ "$4" = UTC ]; then unit_seconds=$(date -u -d "$2 ${3%.*}" +%s); else unit_seconds=$(date -d "$2 ${3%.*}" +%s); fi || return 0
  unit_time=${unit_seconds}000000
  case $3 in *.??????) unit_time=$unit_seconds${3#*.} ;; esac
  [ "$unit_time" -le "$unit_started_at" ] || unit_started_at=$unit_time
}

# Ending systemctl at the deadline, or with the task, leaves its job to go on.
provider_do() {
  case $1 in
    daemon-reload) unit_call "$SERVICE_QUERY_SECONDS" daemon-reload; return ;;
    enable) unit_enable; return ;;
    disable) unit_disable; return ;;
    stop)
      unit_property TriggeredBy
      [ -z "$unit_value" ] || warn "$unit_value can start $want_name again"
      ;;
    # A unit that has used up its start limit would be refused, and by a restart only once it is down.
    start) unit_forget_failure ;;
    restart) unit_find_dependents; unit_forget_failure ;;
    # A group only passes a reload on, and would not tell of a member's failure.
    reload)
      change_has_time
      # shellcheck disable=SC2086
      unit_call "$change_left" reload -- ${service_members:-$service_id}
      return
      ;;
  esac
  # systemd takes a dead init script for started, so only a restart reaches it.
  [ "$1:$service_is_split:$service_members" != start:true: ] || set -- restart
  change_has_time
  unit_call "$change_left" "$1" -- "$service_id" || return
  # systemd counts a start that is called off as a failure.
  [ "$1:$service_state" != stop:starting ] || unit_forget_failure
}

# shellcheck disable=SC2086
unit_forget_failure() { unit_call "$SERVICE_QUERY_SECONDS" reset-failed -- "$service_id" $service_members $unit_dependents || :; }

# Sets unit_dependents to the running services that systemd restarts along with it, however far down.
unit_find_dependents() {
  unit_dependents='' unit_unread=$service_id
  while [ -n "$unit_unread" ]; do
    # shellcheck disable=SC2086
    unit_found=$(within "$SERVICE_QUERY_SECONDS" systemctl show --property=RequiredBy,BoundBy,ConsistsOf -- $unit_unread 2>/dev/null)
    unit_unread=
    for unit_name in $unit_found; do
      unit_name=${unit_name#*=}
      case "  $service_id $unit_dependents " in *" $unit_name "*) continue ;; esac
      within "$SERVICE_QUERY_SECONDS" systemctl --quiet is-active -- "$unit_name" || continue
      unit_dependents="$unit_dependents $unit_name" unit_unread="$unit_unread $unit_name"
    done
  done
}

provider_check_dependents() {
  for unit_dependent in $unit_dependents; do
    within "$SERVICE_QUERY_SECONDS" systemctl --quiet is-failed -- "$unit_dependent" || continue
    service_members=$unit_dependent
    service_fail service-failed "Restarted $want_name, but $unit_dependent, which systemd restarts with it, has failed. Fix the cause in its log, then start it."
  done
}

# unit_call SECONDS ARG...
unit_call() {
  unit_seconds=$1
  shift
  provider_output=$(within "$unit_seconds" systemctl --no-ask-password "$@" 2>&1)
}

provider_log() {
  within 5 journalctl --sync >/dev/null
  set --
  for unit_name in ${service_members:-$service_id}; do set -- "$@" --unit="$unit_name"; done
  unit_log=$(within "$SERVICE_QUERY_SECONDS" journalctl --quiet --no-pager --output=cat --lines=200 "$@")
  # A loop repeats itself, and systemd's own lines would crowd out the one that says why.
  printf '%s\n' "${unit_log:-$provider_output}" | awk '
    { line[NR] = $0; sub(/restart counter is at [0-9]+/, ""); key[NR] = $0; last[$0] = NR }
    END { for (i = 1; i <= NR; i++) if (last[key[i]] == i) print line[i] }'
}
