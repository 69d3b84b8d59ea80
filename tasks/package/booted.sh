#!/bin/sh
# The task `package::booted`. A target answers before its boot has ended, and the next batch must not
# go down until it has. It changes nothing.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/platform.sh volley/reboot.sh volley/checks.sh

ASK_SECONDS=30

# list_units COLUMN COMMAND...: prints that column of the first few rows of a systemctl command.
list_units() {
  column=$1
  shift
  within "$ASK_SECONDS" systemctl --no-legend --plain "$@" 2>/dev/null |
    awk -v column="$column" 'NR <= 10 { printf "%s%s", (NR > 1 ? ", " : ""), $column }'
}

wait_for_systemd() {
  while :; do
    state=$(within "$ASK_SECONDS" systemctl is-system-running 2>/dev/null)
    case $state in initializing | starting) ;; *) break ;; esac
    checks_may_wait "${PT_timeout?}" ||
      fail not-booted "The target has rebooted, but after $PT_timeout s it is still starting $(list_units 2 list-jobs). See what holds that up, or raise reboot_timeout."
    sleep 1
  done
  [ "$state" != degraded ] || warn "these units have failed since the boot: $(list_units 1 list-units --failed)"
}

if dry_run; then succeed "would wait for the boot to end"; fi
find_deadline_tool
if [ -d /run/systemd/system ]; then wait_for_systemd; fi
read_os
# A resume upgrades again, but does not repeat a reboot that its run has made.
if reboot_pending; then
  fail not-booted "The target has rebooted, but needs another reboot, as $reboot_reason. Start a new run, which will make it."
fi
succeed "has finished booting"
