#!/bin/sh
# The task `package::available`: checks that a rollback could get a version back. It changes nothing.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load package/ensure.sh

want_action=install want_name=${PT_name-} want_version=${PT_version-} want_source=${PT_source-}
want_provider='' want_options='' want_sha256='' want_stopped=''
want_free_mb=0 want_lock_timeout=${PT_lock_timeout?} allow_downgrade=true allow_removals=false

report_state() { :; }

# shellcheck disable=SC2317
available_observe() { claim=package; }

# shellcheck disable=SC2317
available_compare() {
  if "$prepared"; then settled "$want_name $want_version is available for a rollback"; else intend "look for $want_name" ''; fi
}

# shellcheck disable=SC2317
available_check() {
  load package/change.sh
  change_checks
}

# shellcheck disable=SC2317
available_is_locked() { package_is_locked; }

# shellcheck disable=SC2317
available_prepare() {
  checks_enforce
  look
  scratch_open
  manager_open true
  if [ -n "$want_source" ]; then
    target_read_source
    [ "$ARCHIVE_TYPE" = rpm ] || return 0
    load package/signature.sh
    signature_admit
    return
  fi
  target_refresh "$want_name" || return 1
  target_list_offers || return 1
  # shellcheck disable=SC2086
  version_pick "$want_version" $offered_versions ||
    fail rollback-unavailable "No repository of $manager offers $want_name $want_version any more, so a rollback could not bring it back. Give its file as rollback_source, or set rollback=false."
}

case $want_source in
  http://*) invalid rollback_source "cannot be an http:// URL, as it has no checksum; use https://, or a path on the target" ;;
esac
package_open
converge available "$want_lock_timeout"
succeed "$outcome"
