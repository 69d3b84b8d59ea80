#!/bin/sh
# One stage of the plan `reboot`. A request names the boot that it is to end, so it cannot end two.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/parameters.sh volley/platform.sh volley/checks.sh volley/locks.sh volley/locale.sh

BOOT_ID=/proc/sys/kernel/random/boot_id
# What the order to reboot has printed, for a target that then stays up.
REBOOT_LOG=$CLAIMS/reboot.log
LOCK_SECONDS=120
RULES_SECONDS=60
SHUTDOWN_MESSAGE_BYTES=250

delay=${PT_delay?}
message=${PT_message-}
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
  if [ -n "$message" ] && ! shutdown_takes_message && ! have logger && ! have wall; then
    check_failed message "no shutdown here can take the message, and neither logger nor wall is installed; leave message out"
  fi
}

# sysvinit drops a long message. molly-guard reads its arguments as shell text, and skips its rules
# or the reboot itself if one holds something like an option that it knows.
shutdown_takes_message() {
  have shutdown && [ "${#message}" -le "$SHUTDOWN_MESSAGE_BYTES" ] || return 1
  [ -d /etc/molly-guard ] || return 0
  case $message in *[\"\$\`\\]* | *-c* | *-help | *-molly-guard-*) return 1 ;; esac
}

# molly-guard has a dry run of its own, in which its rules are asked and nothing goes down.
ask_molly_guard() {
  is_root && have shutdown || return 0
  case $(readlink -f "$(command -v shutdown)") in */molly-guard) ;; *) return 0 ;; esac
  said=$(use_host_locale; within "$RULES_SECONDS" shutdown --molly-guard-do-nothing -r now 2>&1 </dev/null)
  case $? in
    0) return ;;
    "$TIMED_OUT") warn "molly-guard's rules gave no answer within $RULES_SECONDS s, so they may yet refuse the reboot"; return ;;
  esac
  said=$(printf '%s\n' "$said" | grep -v '^I: demo mode' | last_lines)
  check_failed molly-guard "a rule in /etc/molly-guard/run.d refuses the reboot; see to its reason:$NEWLINE$said"
  checks_enforce
}

last_lines() { tail -n 20 | cut -c 1-300; }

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
  # A space keeps a message from looking like an option. After `--`, molly-guard would withhold it.
  argument=
  if shutdown_takes_message; then argument=$message; fi
  case $argument in -*) argument=" $argument" ;; esac
  timer=$(env -i PATH="$PATH" TASK=$$ DELAY="$delay" MESSAGE="$message" ARGUMENT="$argument" "$@" \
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
  said=$(last_lines 2>/dev/null <"$REBOOT_LOG")
  detail_text output "$said"
  fail not-rebooted "The target is up, but has the boot id that it had before. It may yet go down; see what keeps it up, or raise disconnect_wait.${said:+$NEWLINE$said}"
}

case ${PT_stage-} in
  check) preflight; ask_molly_guard; succeed "ready to reboot" ;;
  request) request ;;
  confirm) confirm ;;
esac
