# The agent's services after an installation. Linux can replace a running program, so they are
# never stopped for it. The transaction outlives a task that is cut off, so a later run that finds
# the agent installed makes the restart or the stop that is still owed.

load puppet_agent/control.sh volley/deadline.sh volley/services.sh

# It names the agent that there was before an installation, until puppet has been stopped after it.
SERVICES_STOP_NOTE=/var/lib/volley/puppet-agent-stop

# Sets services_running to NAME=PROCESS for each that runs, if they are to be restarted.
services_remember() {
  services_running=
  "$restart_services" || return 0
  for services_name in puppet pxp-agent; do
    read_service "$services_name"
    case $services_name:$stop_service:$service_state in
      puppet:true:*) ;;
      *:running | *:starting) services_running="$services_running $services_name=$(control_process "$services_name")" ;;
    esac
  done
}

services_settle() {
  for services_entry in $services_running; do services_restart "${services_entry%=*}" "${services_entry#*=}"; done
  if ! "$stop_service"; then
    return 0
  elif dry_run; then
    agent_also="$agent_also; would leave puppet stopped and disabled"
  else
    services_ensure puppet stopped false false
    services_forget_stop
  fi
}

services_note_stop() {
  "$stop_service" && ! dry_run && [ ! -e "$SERVICES_STOP_NOTE" ] || return 0
  { mkdir -p "${SERVICES_STOP_NOTE%/*}" && echo "$agent_package $agent_full" >"$SERVICES_STOP_NOTE"; } 2>/dev/null ||
    fail file-failed "Could not write $SERVICES_STOP_NOTE. Check that its disk has room and is not read-only."
}

services_forget_stop() {
  [ -e "$SERVICES_STOP_NOTE" ] && ! dry_run || return 0
  rm -f "$SERVICES_STOP_NOTE"
  rmdir "${SERVICES_STOP_NOTE%/*}" 2>/dev/null
}

# For a run that has not changed the agent.
services_catch_up() {
  services_said=$agent_also
  if "$stop_service" && [ -r "$SERVICES_STOP_NOTE" ]; then
    [ "$(cat "$SERVICES_STOP_NOTE")" = "$agent_package $agent_full" ] || services_ensure puppet stopped false false
    services_forget_stop
  fi
  if "$stop_service" && [ "$agent_also" = "$services_said" ]; then
    read_service puppet
    [ "$service_state" != running ] || warn "puppet still runs, as stop_service applies only after an installation; the task service can stop it"
  fi
  if "$restart_services"; then services_restart_stale; fi
  [ "$agent_also" = "$services_said" ] || agent_changed=true
}

# Restarts those that were started before a file that every installation writes anew.
services_restart_stale() {
  services_mark=$AGENT_VERSION_FILE
  [ -e "$services_mark" ] || services_mark=/var/lib/dpkg/info/$agent_package.list
  [ -e "$services_mark" ] || services_mark=/usr/bin/puppet
  [ -e "$services_mark" ] || return 0
  for services_name in puppet pxp-agent; do
    read_service "$services_name"
    [ "$service_state" != running ] || services_ensure "$services_name" '' '' false "$services_mark"
  done
}

# services_restart NAME PROCESS: the package's own scripts may have restarted it, or taken it away.
services_restart() {
  read_service "$1"
  if [ "$service_state" = missing ]; then
    warn "$1 was running, and the new agent has no such service"
  elif [ "$service_state" != running ] || [ "$(control_process "$1")" = "$2" ]; then
    services_ensure "$1" running '' true
  fi
}

# services_ensure NAME STATE ENABLED REFRESH [WATCH]: a request to the code of the task `service`. That
# has names in common with package's, so it is loaded in a subshell, which prints its sentence or its error.
services_ensure() {
  services_answer=$(
    load service/ensure.sh
    trap claim_release EXIT
    # shellcheck disable=SC2317
    fail() { printf '%s' "$2"; exit 1; }
    want_name=$1 want_state=$2 want_enabled=$3 want_refresh=$4 want_action='' want_watch=${5-} want_timeout=$CONTROL_SECONDS
    changed=false
    service_ensure
    if "$changed"; then printf '; %s' "$outcome"; fi
  ) || fail service-failed "The agent is installed, but its service is not as asked; the task service can finish that. $services_answer"
  agent_also=$agent_also$services_answer
}
