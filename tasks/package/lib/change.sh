# The driver's functions for a change of package: choosing a version, a rehearsal, the transaction.
#
# Nothing but the manager's lists is written before the transaction. Another process can take the
# lock at any point after preflight. A step that meets it, or finds the packages changed, returns 1
# and the attempt starts over, since every answer may be stale; any other trouble ends the task.

load volley/readiness.sh volley/locks.sh volley/scratch.sh volley/detach.sh package/manager.sh package/target.sh
load package/differences.sh

RESTARTS_SECONDS=60

package_prepare() {
  # Preflight may have waited for another transaction.
  change_begin
  package_observe
  ! "$in_flux" || return 1
  is_settled && return
  if { "$want_newest" && [ -n "$version" ]; } || [ -n "$other_copies" ]; then change_open true; else change_open false; fi
  target_choose || return 1
  [ -n "$target_move" ] || return 0
  checks_enforce
  if dry_run; then
    "$plan_known" || plan_guess >"$scratch/plan"
    differences_predict
  fi
  [ "$target_move" != uninstall ] || return 0
  rules_warn_if_overridden
  change_fetch_if_stale "$want_name $target_version"
}

# Notes every package, in change_before.
change_begin() {
  [ -n "$manager" ] || checks_enforce
  change_before=$(database_listing 2>/dev/null)
}

# Whether every package, not only ours, is as it was when the attempt began. Sets change_now.
database_unchanged() {
  change_now=$(database_listing 2>/dev/null)
  [ "$change_now" = "$change_before" ]
}

# change_open MAY_BE_NEEDLESS: prepares the manager, unless preflight has failed. A plan that upgrades
# with require_stopped starts the service afterwards, and its second run must not fail on that. So if
# only services are in the way of a change that may be needless, we first see whether it is.
change_open() {
  change_private=false
  for change_check in $checks_failed_names; do
    [ "$1:$change_check" = true:service ] || checks_enforce
    change_private=true
  done
  if dry_run; then change_private=true; fi
  scratch_open
  manager_open "$change_private"
}

# change_fetch_if_stale SUBJECT. Old lists can name files that are out of reach, and only fetching them tells.
change_fetch_if_stale() {
  ! "$manager_is_fresh" && is_root || return 0
  if [ -z "$plan_removals" ] || "$allow_removals"; then manager_download "$1"; fi
}

change_checks() {
  change_system="$os_name${os_release:+ $os_release}"
  if [ -z "$manager" ] && [ -n "$want_provider" ]; then
    check_failed platform "$change_system has no $want_provider; leave provider out to use the system's manager"
  elif [ -z "$manager" ]; then
    check_failed platform "$change_system has none of apt, dnf, yum and zypper; leave this target out"
  elif ! have setsid; then
    check_failed platform "setsid is missing, and a transaction needs it to outlive its connection; install util-linux"
  else
    check_passed platform "$change_system with $manager"
  fi
  [ "$want_action" != status ] || return 0
  check_privilege
  # Uninstalling is one way to fix a full disk.
  if [ "$want_action" != uninstall ]; then
    for change_path in / /usr /var; do check_disk "$want_free_mb" "$change_path"; done
  fi
  # Before the first install, the package's own service is rightly missing.
  [ -n "$version" ] || "$is_any_installed" || checks_services_may_be_missing=true
  each_line "$stopped_services" check_stopped
}

change_guard_removals() {
  [ -n "$plan_removals" ] && ! "$allow_removals" || return 0
  # shellcheck disable=SC2086
  json_words $plan_removals
  detail removals "$json"
  fail removal-refused "To $target_move $change_subject, $manager would also remove: $plan_removals. Uninstall those first, or set allow_removals=true."
}

# Tells the driver of the target_* move, and sets change_subject, such as `shop 1.0-1 -> 2.0-1`.
change_describe() {
  if [ -z "$target_move" ]; then
    settled "$want_name $version is ${target_standing:-up to date}"
    return
  fi
  case $target_move in
    upgrade | downgrade) change_subject="$want_name ${old_version:-$unfinished_version} -> $target_version" ;;
    *) change_subject="$want_name $target_version" ;;
  esac
  if [ "$target_move" = uninstall ] && [ -z "$name_arch" ]; then change_add_architectures; fi
  change_guard_removals
  if [ -n "$plan_removals" ] && dry_run; then warn "would also remove: $plan_removals"; fi
  change_object=$change_subject${plan_others:+, with $plan_others}
  intend "$target_move $change_object" "${target_move%e}ed $change_object"

  change_left=$target_version
  if [ "$target_move" = uninstall ]; then change_find_survivor; fi
  if [ -n "$change_left" ]; then expect status installed; else expect status uninstalled; fi
  expect version "$change_left"
  expect unfinished_version ''
}

# A bare name takes every architecture with it, so they are named if one is foreign.
change_add_architectures() {
  change_arches='' change_has_foreign=false
  for change_copy in $target_copies; do
    change_arches="${change_arches:+$change_arches and }${change_copy%%/*}"
    if arch_is_foreign "${change_copy%%/*}"; then change_has_foreign=true; fi
  done
  if "$change_has_foreign"; then change_subject="$change_subject for $change_arches"; fi
}

# rpm can hold several versions of a package. Sets change_left to the highest that an uninstall spares.
change_find_survivor() {
  set --
  for change_version in $installed_versions; do
    fits "$change_version" || set -- "$@" "$change_version"
  done
  version_pick '' "$@"
  change_left=$picked
}

# Of several versions, the one that was to arrive is reported, and in the dry run's spelling.
change_find_arrival() {
  # shellcheck disable=SC2086
  if [ "$target_move" != uninstall ] && version_pick "$target_version" $installed_versions; then version=$target_version; fi
}

package_apply() {
  change_transact || return 1
  if [ -n "$manager_trouble" ]; then
    look
    change_state
    manager_fail package-failed "Could not $target_move $change_subject: $manager_trouble, and $change_state. Fix the cause below first."
  fi
  if [ -n "$plan_removals" ] && "$changed"; then warn "also removed: $plan_removals"; fi
}

# Makes the move, and sets `changed`, manager_trouble and the differences. Returns 1 to start over.
change_transact() {
  # The manager's lock covers only its own transaction. One since the rehearsal has made that void.
  database_unchanged || return 1
  if ! manager_transact; then
    changed=false
    return 1
  fi
  differences=
  if database_unchanged; then
    changed=false
    return 0
  fi
  differences_measure
  change_name_due_restarts
}

# needrestart is kept from restarting anything during the transaction, and is asked here instead.
change_name_due_restarts() {
  have needrestart || return 0
  change_due=$(within "$RESTARTS_SECONDS" needrestart -b -l -r l 2>/dev/null)
  [ $? != "$TIMED_OUT" ] || warn "needrestart did not tell within $RESTARTS_SECONDS s which services are due for a restart"
  change_due=$(printf '%s\n' "$change_due" | awk '$1 == "NEEDRESTART-SVC:" && ++count <= 50 {
    printf "%s%s", (count > 1 ? ", " : ""), $2 } END { if (count > 50) printf " and %d more", count - 50 }')
  [ -z "$change_due" ] || warn "these services use files that have been replaced, and were not restarted: $change_due"
}

package_unverified() {
  change_state
  manager_fail verify-failed "$manager reported success when asked to $target_move $change_subject, but $change_state. Look for a hold, a lock or an exclusion on the package, and at manager_options."
}

change_state() {
  if [ -n "$version" ]; then
    change_state="$want_name $version is installed"
  elif [ -n "$unfinished_version" ]; then
    change_state="$want_name $unfinished_version is $unfinished_state"
  else
    change_state="$want_name is not installed"
  fi
}
