# Tells which agent is installed, from local files alone.

AGENT_VERSION_FILE=/opt/puppetlabs/puppet/VERSION

load package/ensure.sh

want_provider='' want_version=''
agent_package='' agent_version='' agent_full='' agent_source=''

# Sets agent_package, agent_full (the package's version), agent_version (the agent's own) and
# agent_source; all are empty if there is no agent. Needs choose_manager.
agent_look() {
  agent_package='' agent_version='' agent_full='' agent_source='' agent_unfinished=''
  if [ -n "$manager" ]; then
    for want_name in puppet-agent openvox-agent; do
      look
      agent_unfinished=$agent_unfinished$unfinished_version
      [ -n "$version" ] || continue
      agent_package=$want_name agent_full=$version agent_source=rpm
      [ "$manager" != apt ] || agent_source=dpkg
      agent_set_version "$version"
      return 0
    done
  fi
  # The file is there long before its package is whole.
  [ -n "$agent_unfinished" ] || agent_read_file
}

agent_read_file() {
  { read -r agent_version _ <"$AGENT_VERSION_FILE"; } 2>/dev/null
  [ -n "$agent_version" ] && agent_source=$AGENT_VERSION_FILE
}

# agent_set_version FULL: less the epoch and release, it is the same on every platform.
agent_set_version() {
  agent_version=${1#*:}
  agent_version=${agent_version%-*}
}
