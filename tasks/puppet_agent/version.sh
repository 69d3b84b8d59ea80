#!/bin/sh
# The task `puppet_agent::version`.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load puppet_agent/agent.sh

report_state() {
  field_text version "$agent_version"
  field_text source "$agent_source"
}

# A distribution's own package has no such file.
if ! agent_read_file; then
  read_os
  choose_manager
  agent_look
fi
[ -z "$agent_version" ] || succeed "the agent is at version $agent_version"
succeed "no agent is installed"
