#!/bin/sh
# The task `puppet_agent::install`: reads its parameters, and ends if the agent that is there will do.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load puppet_agent/agent.sh puppet_agent/collection.sh puppet_agent/services.sh

asked_version=${PT_version-}
collection=${PT_collection-}
# This is empty for a nightly collection, whose builds can already have the number of the next series.
asked_series=${collection##*[!0-9]}
apt_source=${PT_apt_source-}
yum_source=${PT_yum_source-}
absolute_source=${PT_absolute_source-}
other_platforms_sources=${PT_windows_source-}${PT_mac_source-}
has_install_options=${PT_install_options:+true}
asked_sha256=${PT_sha256-}
asked_downgrade=${PT_allow_downgrade?}
stop_service=${PT_stop_service?}
restart_services=${PT_restart_services?}
retries=${PT_retry?}
username=${PT_username?}
password=${PT_password-}
want_free_mb=${PT_min_free_mb?}
want_lock_timeout=${PT_lock_timeout?}
unset PT_password PT_apt_source PT_yum_source PT_absolute_source PT_windows_source PT_mac_source PT_install_options

agent_status='' agent_was='' agent_changed=false agent_stale=false
# What has been done beside the agent's own change, for the sentence or else for a warning.
agent_also=

report_state() {
  report_abort
  [ -z "$agent_also" ] || warn "before that: ${agent_also#; }"
  if "$agent_stale"; then
    agent_stale=false want_version=''
    agent_look
  fi
  [ -z "$agent_status" ] || [ -n "$agent_version" ] || agent_status=uninstalled
  report_package "$agent_status" "$agent_version" "$agent_was"
  field_text package "$agent_package"
}

report_abort() { if "$agent_changed"; then changed=true; fi; }

# Looks, and ends the task if the request is met.
agent_short_circuit() {
  want_version=''
  agent_look
  agent_status=installed agent_was=$agent_version
  [ -n "$agent_version" ] || return 0
  if [ -n "$agent_package" ] && database_in_flux; then return 0; fi
  agent_other=false
  case $collection:$agent_package in puppet*:openvox* | openvox*:puppet*) agent_other=true ;; esac

  if [ -n "$asked_version" ]; then
    if [ "$asked_version" = latest ] || "$agent_other"; then return 0; fi
    [ "$asked_version" = "$agent_version" ] || version_pick "$asked_version" ${agent_full:+"$agent_full"} || return 0
  fi
  if "$agent_other" || ! collection_has "$agent_version"; then
    warn "$collection was not installed, as the agent that is there will do; set version to one of $collection to replace it"
  fi
  services_catch_up
  agent_outcome="${agent_package:-puppet-agent} $agent_version is already installed$agent_also"
  agent_also=
  succeed "$agent_outcome"
}

collection_check_request
read_os
choose_manager
agent_short_circuit
load puppet_agent/install.sh
agent_install
