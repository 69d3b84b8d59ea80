# The task `package` for the driver: what is installed, and whether that will do.
#
# A caller sets the want_* and allow_* variables (see init.sh), and calls package_open and
# `converge package`. Up to the short circuit only the local database is read, with one process as a
# rule, and change.sh, which has the driver's other functions, is not even loaded.
#
# dpkg.sh and rpm.sh each give the database's side:
#   database_split_name    sets name_base and name_arch from want_name
#   database_read          adds to $copies (see names.sh) and sets copies_may_coexist. It names in
#                          $lookalike and $supplier a package that the name resembles, or that provides it.
#   database_read_ahead    reads for all of want_names at once; database_read then answers from that
#   database_replaces NAME whether that package replaces or conflicts with the one asked for
#   database_listing       prints every package with its version and state
#   database_entries       turns a listing on stdin into `PACKAGE VERSION STATE` lines
#   database_shorten N     copies stdin, less the architecture of the package in column N unless that is foreign
#   database_in_flux [NAME...]  whether the package, or one of those, is recorded by a transaction that is still running
#   arch_is_foreign ARCH   whether it is another than the system's own
#   arch_fits ARCH         whether it is the one that name_arch names
#   version_order A B      see versions.sh
#   versions_keep_met      copies the `HAVE NEED ...` lines of stdin in which HAVE is at least NEED
#   archive_read FILE      sets archive_name, archive_arch and archive_version, or fails
#   archive_check_arch     ends the task if the system cannot take that architecture

load volley/driver.sh volley/parameters.sh volley/platform.sh volley/reboot.sh
load package/request.sh package/names.sh package/versions.sh

status='' version='' old_version='' options_purge=false
want_all=false database_is_read_ahead=false is_any_installed=false
# differences.sh sets these: what a transaction has changed, and what a dry run expects it to.
packages_json='[]' predicted_json='[]' is_reboot_predicted=false

report_state() {
  report_package "$status" "$version" "$old_version"
  report_differences
}

report_differences() {
  if dry_run && "$changed"; then field packages "$predicted_json"; else field packages "$packages_json"; fi
}

# report_package STATUS VERSION OLD_VERSION
report_package() {
  field_text status "$1"
  field_text version "$2"
  field_text old_version "$3"
  if { [ -n "$1" ] || "$is_any_installed"; } && reboot_pending; then
    field reboot_required true
  elif dry_run && "$changed" && "$is_reboot_predicted"; then
    field reboot_required true
  else
    field reboot_required false
  fi
}

# Checks the request, and finds the manager.
package_open() {
  request_check
  read_os
  choose_manager
  if [ -n "$manager" ] && [ -n "$want_options" ]; then
    load package/options.sh
    options_sort
  fi
}

package_observe() {
  claim=package
  [ -n "$manager" ] || return 0
  look
  want_name=$name_base${name_arch:+$ARCH_SEPARATOR$name_arch}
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

# Sets status and version from the database. Of several versions, the wanted one comes first. It also
# sets installed_versions, and unfinished_version and unfinished_state for a copy that is only partly there.
look() {
  status='' version='' installed_versions='' unfinished_version='' unfinished_state=''
  copies='' copies_may_coexist=false lookalike='' supplier=''
  name_split
  name_fold
  database_read
  name_sort_copies
  for look_copy in $own_copies; do
    look_version=${look_copy#*/}
    case $look_copy in
      */installed) installed_versions="$installed_versions ${look_version%/*}" ;;
      *) unfinished_version=${look_version%/*} unfinished_state=${look_copy##*/} ;;
    esac
  done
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
  if [ -z "$own_copies" ] && [ "$want_action" != install ]; then
    [ "$want_action" != upgrade ] || outcome="$outcome, so there is nothing to upgrade"
    name_explain_absence
    return 0
  fi
  case $want_action in
    status)
      [ -z "$version" ] || outcome="$want_name $version is installed"
      [ -z "$unfinished_version" ] || outcome="$outcome: $unfinished_version is $unfinished_state"
      [ -z "$version" ] || fits "$version" || warn "the installed version is not the $want_version that was named"
      return 0
      ;;
    uninstall)
      fits "$version" || fits "$unfinished_version" && return 1
      outcome="$want_name $want_version is not installed; ${version:-$unfinished_version} stays"
      return 0
      ;;
  esac
  outcome="$want_name $version is already installed"
  ! "$want_newest" && fits "$version" || return 1
  [ -z "$want_source" ] || ! name_source_suggests_another_arch || return 1
  if [ -n "$want_source" ] && [ -z "$want_version$name_found_arch" ]; then
    warn "source was not read, as any version will do; set version, or latest for the one in source"
  fi
}

# database_failed OUTPUT
database_failed() {
  fail package-query-failed "Could not read the package database: $(printf '%s\n' "${1:-no message}" | head -n 5). Fix it on the target first."
}
