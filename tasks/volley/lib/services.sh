# Reads the state of a service from systemd, OpenRC or a SysV script.

load volley/deadline.sh volley/platform.sh

SERVICE_QUERY_SECONDS=30
service_properties=Id,LoadState,ActiveState,SubState,Job,Type,RemainAfterExit,Result,NRestarts,SourcePath
service_properties=$service_properties,Wants,Requires,ConsistsOf,BoundBy,InactiveExitTimestampMonotonic
service_properties=$service_properties,ConditionResult,ConditionTimestampMonotonic

# read_service NAME: sets these variables. A restart loop counts as starting.
#   service_state      running, starting, stopping, stopped, failed, missing or unknown
#   service_detail     the manager's own words
#   service_is_split   whether only a part of it is up, so that it is neither started nor stopped
#   service_life       under systemd, a text that differs from one start to the next
#   service_restarts   how often systemd has restarted it
#   service_members    the units that do its work, if it only groups them
# Under systemd, unit_property then gives each of $service_properties.
read_service() {
  find_service_manager
  find_deadline_tool
  service_state=unknown service_detail='' service_is_split=false service_life='' service_restarts=0 service_members=''
  if [ "$service_manager" = systemd ]; then
    service_read_unit "$1" || return 0
    service_read_members
    service_ask_unit_script
  elif [ -x "/etc/init.d/$1" ]; then
    service_read_script "$1"
  else
    service_state=missing
  fi
}

# unit_property NAME: sets unit_value from the last answer.
unit_property() {
  unit_value=$NEWLINE$service_answer
  case $unit_value in *"$NEWLINE$1="*) ;; *) unit_value=; return ;; esac
  unit_value=${unit_value#*"$NEWLINE$1="}
  unit_value=${unit_value%%"$NEWLINE"*}
}

# Also sets unit_load, unit_job, unit_result, and unit_kind to daemon, job or group.
service_read_unit() {
  if ! service_answer=$(within "$SERVICE_QUERY_SECONDS" systemctl show \
    --property="$service_properties" -- "$1" 2>&1); then
    service_detail=${service_answer%%"$NEWLINE"*}
    service_state=unknown service_detail="systemctl: ${service_detail:-no answer}"
    return 1
  fi
  unit_property LoadState; unit_load=$unit_value
  unit_property ActiveState; unit_active=$unit_value
  unit_property SubState; service_detail=$unit_active/$unit_value
  unit_property Job; unit_job=${unit_value#0}
  unit_property InactiveExitTimestampMonotonic; service_life=$unit_value
  unit_property NRestarts; service_restarts=${unit_value:-0}
  unit_property Result; unit_result=${unit_value:-success}
  case $unit_active:${unit_job:+queued}:$unit_load in
    active:* | reloading:* | refreshing:*) service_state=running ;;
    activating:*) service_state=starting ;;
    deactivating:*) service_state=stopping ;;
    # A unit that waits for another one to start is still inactive.
    *:queued:*) service_state=starting service_detail="$service_detail, with a job queued" ;;
    inactive::not-found) service_state=missing ;;
    inactive:*) service_state=stopped ;;
    failed:*) service_state=failed ;;
    *) service_state=unknown ;;
  esac

  unit_property ConditionTimestampMonotonic
  if [ "${unit_value:-0}" != 0 ] && [ "$service_state" = stopped ]; then
    unit_property ConditionResult
    [ "$unit_value" != no ] || unit_result="a condition is not met"
  fi
  [ "$unit_result" = success ] || service_detail="$service_detail, $unit_result"
  [ "$unit_load" = loaded ] || service_detail="$service_detail, $unit_load"

  unit_property Id; unit_traits=$unit_value
  unit_property Type; unit_traits=$unit_traits:$unit_value
  unit_property RemainAfterExit
  case $unit_traits:$unit_value in
    *.target:* | *:yes) unit_kind=group ;;
    *:oneshot:*) unit_kind=job ;;
    *) unit_kind=daemon ;;
  esac
}

# A unit such as Debian's postgresql runs nothing, and is active whatever becomes of the instances
# that it wants and that are part of it. Its state is theirs.
service_read_members() {
  [ "$unit_kind" = group ] || return 0
  unit_property Wants; service_wanted=" $unit_value "
  unit_property Requires; service_wanted="$service_wanted$unit_value "
  unit_property ConsistsOf; service_parts=$unit_value
  unit_property BoundBy
  service_member_states=' '
  for service_member in $service_parts $unit_value; do
    case "$service_members " in *" $service_member "*) continue ;; esac
    case $service_wanted in *" $service_member "*) service_add_member "$service_member" ;; esac
  done

  case $service_state:$service_member_states in
    *:' ' | starting:* | stopping:*) ;;
    *:*' unknown '*) service_state=unknown ;;
    running:*' busy '*) service_state=starting ;;
    *:*' busy '*) service_state=stopping ;;
    *:*' failed '* | *:*' running '*'stopped '* | *:*' stopped '*'running '*)
      case $service_state$service_member_states in *running*) service_is_split=true ;; esac
      service_state=failed
      ;;
    running:*' stopped '*) service_state=stopped service_is_split=true ;;
    stopped:*' running '* | failed:*' running '*) service_state=running service_is_split=true ;;
  esac
}

# Prints its state, life, restarts and detail, or nothing if it is down by design.
service_describe_member() {
  service_read_unit "$1"
  case $service_state:$unit_kind:$unit_load:$unit_result in
    missing:* | stopped:job:* | stopped:*:masked:* | stopped:*condition*) return ;;
    starting:* | stopping:*) service_state=busy ;;
  esac
  [ -z "$unit_job" ] || service_state=busy
  echo "$service_state ${service_life:-0} $service_restarts $service_detail"
}

service_add_member() {
  # shellcheck disable=SC2046
  set -- "$1" $(service_describe_member "$1")
  [ $# -gt 4 ] || return 0
  service_members="$service_members $1" service_member_states="$service_member_states$2 "
  service_life=$service_life,$3 service_restarts=$((service_restarts + $4))
  [ "$2:$service_state" != running:running ] || return 0
  service_detail="$service_detail; $1 is"
  shift 4
  service_detail="$service_detail $*"
}

# systemd calls an init script's unit active from its start on, though its daemon may be long dead.
service_ask_unit_script() {
  [ "$service_detail" = active/exited ] || return 0
  unit_property SourcePath
  case $unit_value in */init.d/*) ;; *) return 0 ;; esac
  # Without these, Debian's, Red Hat's and SUSE's scripts would pass the question back to systemd.
  service_said=$(within "$SERVICE_QUERY_SECONDS" env _SYSTEMCTL_SKIP_REDIRECT=true SYSTEMCTL_SKIP_REDIRECT=1 \
    SYSTEMD_NO_WRAP=1 "$unit_value" status 2>&1)
  case $?:$service_said in
    # A script that has no status, or may not read its pid file, has told nothing.
    *[Uu]sage* | *'not supported'* | *'Permission denied'* | *'not permitted'*) ;;
    [123]:*) service_state=failed service_is_split=true service_detail="active/exited, but its script's status says that it is not running" ;;
  esac
}

service_read_script() {
  within "$SERVICE_QUERY_SECONDS" "/etc/init.d/$1" status >/dev/null 2>&1
  set -- $?
  service_detail="its script's status is $1"
  case $service_manager:$1 in
    *:0) service_state=running ;;
    *:3) service_state=stopped ;;
    openrc:4) service_state=stopping ;;
    openrc:8 | openrc:16) service_state=starting ;;
    openrc:32 | sysv:1 | sysv:2) service_state=failed ;;
  esac
}
