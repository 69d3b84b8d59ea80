# Reads dpkg's database and .deb files. ensure.sh describes the functions.

ARCHIVE_TYPE=deb

database_read() {
  # shellcheck disable=SC2016
  dpkg_answer=$(dpkg-query --show \
    --showformat='= ${Status} ${binary:Package} ${Version} ${Multi-Arch}\n' -- "$want_name" 2>&1)
  [ $? -le 1 ] || database_failed "$dpkg_answer"
  each_line "$dpkg_answer" dpkg_read_entry
}

dpkg_read_entry() {
  # shellcheck disable=SC2086
  set -- $1
  [ "${1-}" = = ] && [ $# -ge 6 ] || return 0
  # A library can be installed once for each architecture, and a bare name means the native one.
  if [ "${7-}" = same ] && [ "$5" != "$want_name" ]; then
    [ "${5#*:}" = "$(dpkg --print-architecture)" ] || return 0
  fi
  case $3:$4 in
    *:not-installed | *:config-files) ;;
    ok:installed | ok:triggers-pending) installed_versions=$6 ;;
    *) unfinished_version=$6 unfinished_state=$4 ;;
  esac
}

# dpkg calls a package installed only once its scripts have run.
database_in_flux() { return 1; }

database_listing() {
  # shellcheck disable=SC2016
  dpkg-query --show --showformat='${db:Status-Status} ${binary:Package} ${Version}\n' |
    grep -v '^not-installed '
}

version_order() {
  if dpkg --compare-versions "$1" lt "$2" 2>/dev/null; then
    order=-1
  elif dpkg --compare-versions "$1" gt "$2" 2>/dev/null; then
    order=1
  elif dpkg --compare-versions "$1" eq "$2" 2>/dev/null; then
    order=0
  else
    invalid version "cannot be compared: dpkg does not accept '$1' or '$2'"
  fi
}

archive_read() {
  # shellcheck disable=SC2016
  dpkg_answer=$(dpkg-deb --show --showformat='${Package}:${Architecture} ${Version}' "$1" 2>/dev/null) ||
    return
  archive_name=${dpkg_answer%% *}
  archive_version=${dpkg_answer#* }
  case $want_name in *:*) ;; *) archive_name=${archive_name%:*} ;; esac
}
