# Refuses a copy that the system would refuse, before any of it is made. A dry run judges alike.
# Each name is relative to the working directory, and starts with `./`.

load file/obstacles.sh file/permissions.sh

own_uid='' own_gid=$(id -g) has_privileges=false has_tried_file_system=false
if is_privileged; then has_privileges=true; fi

# Asking takes a program, so only the first folder is asked.
check_file_system() {
  "$has_tried_file_system" || require_writable_file_system "write in $here/" "$here/"
  has_tried_file_system=true
}

# Has require_no_protected_entry look at these too.
note_touched() {
  for touched_name; do
    if [ ! -L "$touched_name" ] && { [ -f "$touched_name" ] || [ -d "$touched_name" ]; }; then
      printf '%s\0' "$here/${touched_name#./}"
    fi
  done >>"$sent/touched"
}

# Something is to be made or removed in the working directory.
check_folder() {
  check_file_system
  if [ ! -w . ]; then
    require_writable_file_system "write in $here/" "$here/"
    require_unprotected "write in $here/" "$here/"
    io_failed "write in $here/" "Permission denied"
  fi
  note_touched ./
}

# check_removable NAME...: these are to be replaced or removed. In a sticky folder, such as /tmp, an
# entry is only its owner's to remove, or the folder's owner's.
# shellcheck disable=SC3065,SC3067
check_removable() {
  note_touched "$@"
  if "$has_privileges" || [ ! -k . ] || [ -O . ]; then return; fi
  for checked_name; do
    [ -L "$checked_name" ] || [ -O "$checked_name" ] || io_failed "replace or remove $here/${checked_name#./}" "$NOT_PERMITTED"
  done
}

# check_owner MODE UID GID NAME: that is to get these, of which any may be empty.
check_owner() {
  if "$has_privileges" || [ "${2:-$own_uid}:${3:-$own_gid}" = "$own_uid:$own_gid" ]; then return; fi
  kind=missing final_mode=$1 final_uid=$2 final_gid=$3
  require_may_own "give $here/${4#./} its owner and mode" "$here/"
}

# check_adjustable MODE UID GID NAME...: these are to get other permissions where they are.
# shellcheck disable=SC3067
check_adjustable() {
  check_file_system
  check_owner "$@"
  shift 3
  note_touched "$@"
  for checked_name; do
    "$has_privileges" || [ -O "$checked_name" ] || io_failed "set the permissions of $here/${checked_name#./}" "$NOT_PERMITTED"
  done
}

# Not even root may change what is immutable or append-only. This also sets $has_flags, if anything
# has a flag of chattr that a new file must get too.
require_no_protected_entry() {
  has_flags=false
  have lsattr || return 0
  flags_found=$(on_listed "$sent/touched" lsattr -d 2>/dev/null | awk '
    # This is the rest of a name that has a line break.
    $2 !~ /^\// { next }
    $1 ~ /[ia]/ && path == "" { path = substr($0, index($0, " ") + 1) }
    $1 ~ /[AcCdsSu]/ { other = "other" }
    END { print path == "" ? other : path }')
  case $flags_found in
    '') ;;
    other) has_flags=true ;;
    *) io_failed "change $flags_found" "$NOT_PERMITTED" ;;
  esac
}
