# The little of a service that a detached worker can do with only deadline.sh beside it.

CONTROL_SECONDS=120

# control_service start|stop NAME
control_service() {
  if [ -d /run/systemd/system ]; then
    within "$CONTROL_SECONDS" systemctl "$1" "$2.service"
  else
    within "$CONTROL_SECONDS" "/etc/init.d/$2" "$1"
  fi
}

# control_process NAME: prints the id of its main process, if that is known.
control_process() {
  if [ -d /run/systemd/system ]; then
    within "$CONTROL_SECONDS" systemctl show --property=MainPID "$1.service" | sed -n 's/^MainPID=//p'
  elif [ "$1" = puppet ]; then
    cat /var/run/puppetlabs/agent.pid /run/puppet/agent.pid
  else
    cat "/var/run/puppetlabs/$1.pid"
  fi 2>/dev/null | head -n 1
}
