#!/bin/sh
# One stage of the plan `reboot`. A request names the boot that it is to end, so it cannot end two.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/parameters.sh volley/platform.sh volley/checks.sh volley/locks.sh

BOOT_ID=/proc/sys/kernel/random/boot_id
# What the order to reboot has printed, for a target that then stays up.
REBOOT_LOG=$CLAIMS/reboot.log
LOCK_SECONDS=120

delay=${PT_delay?}
boot_id=
{ read -r boot_id <"$BOOT_ID"; } 2>/dev/null

report_state() { field_text boot_id "$boot_id"; }

is_old_boot() {
  [ -n "${PT_old_boot-}" ] || invalid old_boot "is needed"
  [ -n "$boot_id" ] || fail not-rebooted "There is no telling whether the target has rebooted, as $BOOT_ID cannot be read. Look at the target."
  [ "$PT_old_boot" = "$boot_id" ]
}

# shellcheck disable=SC2317
own_checks() {
  if [ -z "$boot_id" ]; then
    check_failed platform "there is no $BOOT_ID to tell a reboot by; leave this target out"
  elif ! have setsid; then
    check_failed platform "setsid is missing, and the order to reboot needs it to outlive its connection; install util-linux"
  elif ! have shutdown && ! have reboot; then
    check_failed platform "neither shutdown nor reboot is installed; leave this target out"
  else
    check_passed platform "the target can be rebooted"
  fi
  check_privilege
}

# A reboot must not cut a package transaction short.
preflight() {
  read_os
  find_package_manager
  case $package_manager in apt | dnf | yum | zypper) ;; *) package_manager= ;; esac
  checks_advice="let it finish"
  checks_run own_checks "$LOCK_SECONDS" ${package_manager:+lock_held "$package_manager"}
  checks_enforce
}

request() {
  if ! is_old_boot; then
    field underway true
    succeed "has rebooted already"
  fi
  preflight
  if dry_run; then
    changed=true
    field underway false
    succeed "would reboot"
  fi
  until claim_take reboot reboot; do
    claim_held reboot || continue
    field underway true
    succeed "$lock_holder has asked for it already"
  done
  start_timer
  changed=true
  field underway true
  succeed "reboots in $delay s"
}

# The second setsid forks, as it leads a group. The values go in variables, since some versions of
# systemd-run expand a `$` in an argument.
start_timer() {
  { true >"$REBOOT_LOG"; } 2>/dev/null || REBOOT_LOG=/dev/null
  set -- setsid setsid sh
  # logind can be set to kill a login's whole cgroup when the connection is lost.
  if [ -d /run/systemd/system ] && within 10 systemd-run --scope --quiet true >/dev/null 2>&1; then
    set -- systemd-run --scope --quiet --description='Volley reboot' "$@"
  fi
  timer=$(env -i PATH="$PATH" TASK=$$ DELAY="$delay" MESSAGE="${PT_message-}" "$@" \
    <"$PT__installdir/reboot/tasks/lib/timer.sh" 2>>"$REBOOT_LOG" 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-)
  if [ -z "$timer" ]; then
    said=$(head -n 1 "$REBOOT_LOG")
    fail reboot-failed "Could not start the process that reboots the target: ${said:-no message}. Nothing was changed."
  fi
  claim_share "$timer"
}

confirm() {
  if ! is_old_boot; then
    changed=true
    succeed rebooted
  fi
  said=$(tail -n 5 "$REBOOT_LOG" 2>/dev/null | cut -c 1-300)
  detail_text output "$said"
  fail not-rebooted "The target is up, but has the boot id that it had before. It may yet go down; see what keeps it up, or raise disconnect_wait.${said:+$NEWLINE$said}"
}

case ${PT_stage-} in
  check) preflight; succeed "ready to reboot" ;;
  request) request ;;
  confirm) confirm ;;
esac
