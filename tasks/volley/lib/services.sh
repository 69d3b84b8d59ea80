# Reads the state of a service from systemd, OpenRC or a SysV script.

SERVICE_QUERY_SECONDS=30
service_properties=LoadState,ActiveState,SubState,Job

# read_service NAME: sets service_state to running, starting, stopping, stopped, failed, missing
# or unknown, and service_detail to the manager's own words. A restart loop counts as starting.
# Under systemd, $service_answer has a line for each property in $service_properties.
read_service() {
  find_service_manager
  service_state=unknown
  service_detail=
  if [ "$service_manager" = systemd ]; then
    service_read_unit "$1"
  elif [ -x "/etc/init.d/$1" ]; then
    service_read_script "$1"
  else
    service_state=missing
  fi
}

service_read_unit() {
  if ! service_answer=$(within "$SERVICE_QUERY_SECONDS" systemctl show \
    --property="$service_properties" -- "$1" 2>&1); then
    service_detail=${service_answer%%"$NEWLINE"*}
    service_detail="systemctl: ${service_detail:-no answer}"
    return
  fi
  service_load='' service_active='' service_sub='' service_job=''
  for service_property in $service_answer; do
    case $service_property in
      LoadState=*) service_load=${service_property#*=} ;;
      ActiveState=*) service_active=${service_property#*=} ;;
      SubState=*) service_sub=${service_property#*=} ;;
      Job=[1-9]*) service_job=queued ;;
    esac
  done
  service_detail=$service_active/$service_sub
  case $service_active:$service_job:$service_load in
    active:* | reloading:* | refreshing:*) service_state=running ;;
    activating:*) service_state=starting ;;
    deactivating:*) service_state=stopping ;;
    # A unit that waits for another one to start is still inactive.
    *:queued:*) service_state=starting service_detail="$service_detail, with a job queued" ;;
    inactive::not-found) service_state=missing ;;
    inactive:*) service_state=stopped ;;
    failed:*) service_state=failed ;;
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
