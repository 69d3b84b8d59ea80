# The task `package` for the driver: what is installed, and whether that will do.
#
# A caller sets the want_* and allow_* variables (see init.sh) and calls package_ensure. Up to the
# short circuit only the local database is read, with one process as a rule, and change.sh, which
# has the driver's other functions, is not even loaded.
#
# dpkg.sh and rpm.sh each give the database's side:
#   database_read          sets installed_versions (rpm can hold several), and unfinished_version
#                          and unfinished_state for a package that is only partly there
#   database_listing       prints every package with its version and state
#   database_in_flux       whether the package is recorded by a transaction that is still running
#   version_order A B      see versions.sh
#   archive_read FILE      sets archive_name and archive_version, or fails

load volley/driver.sh volley/parameters.sh volley/platform.sh volley/reboot.sh package/request.sh package/versions.sh

status='' version='' old_version=''

report_state() { report_package "$status" "$version" "$old_version"; }

# report_package STATUS VERSION OLD_VERSION
report_package() {
  field_text status "$1"
  field_text version "$2"
  field_text old_version "$3"
  if [ -n "$1" ] && reboot_pending; then
    field reboot_required true
  else
    field reboot_required false
  fi
}

package_ensure() {
  request_check
  read_os
  choose_manager
  converge package "$want_lock_timeout"
}

package_observe() {
  claim=package
  [ -n "$manager" ] || return 0
  look
  if "$applied"; then
    change_find_arrival
    return
  fi
  old_version=$version
  if [ -n "$version" ] && database_in_flux; then in_flux=true; fi
}

package_compare() {
  if [ -n "$manager" ] && is_settled; then
    settled "$outcome"
  elif "$prepared"; then
    change_describe
  else
    # Only the repository or the source can tell the rest.
    load package/change.sh
    intend "$want_action $want_name" ''
  fi
}

package_check() {
  load package/change.sh
  change_checks
}

package_is_locked() {
  load volley/locks.sh
  [ -n "$manager" ] && lock_held "$manager"
}

# Sets $manager, empty if there is none that we can drive.
choose_manager() {
  manager=$want_provider
  # Where both exist, yum is another name for dnf.
  if [ "$manager" = yum ] && have dnf; then manager=dnf; fi
  if [ -z "$manager" ]; then
    find_package_manager
    manager=$package_manager
  elif ! have_package_manager "$manager"; then
    manager=
  fi
  case $manager in
    apt)
      load package/dpkg.sh
      ;;
    dnf | yum | zypper)
      load package/rpm.sh
      ;;
    *) manager= ;;
  esac
}

# Sets status and version from the database. Of several versions, the wanted one comes first.
look() {
  status='' version='' installed_versions='' unfinished_version='' unfinished_state=''
  database_read
  # shellcheck disable=SC2086
  version_pick "$want_version" $installed_versions || version_pick '' $installed_versions
  version=$picked
  status=installed
  [ -n "$version" ] || status=uninstalled
}

# fits VERSION: whether there is one, and it is what the request names.
fits() { version_pick "$want_version" ${1:+"$1"}; }

# Succeeds, with $outcome, if the request needs nothing done and no repository asked.
is_settled() {
  outcome="$want_name is not installed"
  case $want_action in
    status)
      [ -z "$version" ] || outcome="$want_name $version is installed"
      [ -z "$unfinished_version" ] || outcome="$outcome: $unfinished_version is $unfinished_state"
      return 0
      ;;
    uninstall)
      fits "${version:-$unfinished_version}" && return 1
      [ -z "$version" ] || outcome="$want_name $want_version is not installed; $version stays"
      return 0
      ;;
    upgrade)
      outcome="$outcome, so there is nothing to upgrade"
      [ -n "$version$unfinished_version" ] || return 0
      ;;
  esac
  outcome="$want_name $version is already installed"
  ! "$want_newest" && fits "$version" || return 1
  if [ -n "$want_source" ] && [ -z "$want_version" ]; then
    warn "source was not read, as any version will do; set version, or latest for the one in source"
  fi
}

# database_failed OUTPUT
database_failed() {
  fail package-query-failed "Could not read the package database: $(printf '%s\n' "${1:-no message}" | head -n 5). Mend it on the target first."
}
