# Refuses a change that the system would refuse, in the system's words.
#
# Nothing is written to find out: even a draft would make its folder newer, and so restart a service
# that watches it. A real run judges by the same rules before it tries.

NOT_PERMITTED='Operation not permitted'

# require_may_change_entries WHAT: for making, replacing or removing $path in $folder.
require_may_change_entries() {
  require_writable_folder "$folder"
  require_unprotected "$1" "$folder"
  [ "$kind" != missing ] || return 0
  [ "$kind" = link ] || require_unprotected "$1" "$path"
  ! is_mount_point || io_failed "$1" "Device or resource busy"
  if "$want_backup" && [ "$kind" = file ] && [ ! -r "$path" ]; then io_failed "back up $path" "Permission denied"; fi
  is_privileged && return
  # In a sticky folder, such as /tmp, an entry is only its owner's to remove, or the folder's owner's.
  read_entry -L "$folder" || io_failed "read $folder"
  case $entry_mode in [1357]???) [ "$own_uid" = "$uid" ] || [ "$own_uid" = "$entry_uid" ] || io_failed "$1" "$NOT_PERMITTED" ;; esac
}

# require_writable_folder FOLDER
require_writable_folder() {
  require_writable_file_system "write in the folder of $path" "$1"
  [ -w "$1" ] && return
  require_unprotected "write in the folder of $path" "$1"
  io_failed "write in the folder of $path" "Permission denied"
}

# require_writable_file_system WHAT FOLDER. Linux looks at the mount before it looks for the entry.
require_writable_file_system() {
  attempt rmdir "$2/.volley-file.none"
  case $printed in *Read-only*) io_failed "$1" ;; esac
}

# require_unprotected WHAT PATH: not even root may change what is immutable or append-only.
require_unprotected() {
  have lsattr || return 0
  obstacle_flags=$(lsattr -d "$2" 2>/dev/null)
  case ${obstacle_flags%% *} in *[ia]*) io_failed "$1" "$NOT_PERMITTED" ;; esac
}

is_mount_point() {
  [ -r /proc/self/mountinfo ] || return 1
  find_real_folder "$folder"
  POINT=$real_folder/${path##*/} awk '
    { gsub(/\\040/, " ", $5); gsub(/\\134/, "\\", $5) }
    $5 == ENVIRON["POINT"] { found = 1 }
    END { exit !found }' /proc/self/mountinfo
}

# Also sets own_uid. A user with any capability is given the benefit of the doubt.
is_privileged() {
  own_uid=${own_uid:-$(id -u)}
  [ "$own_uid" = 0 ] || grep -qs '^CapEff:[[:space:]]*0*[1-9a-f]' /proc/self/status
}

is_own_group() { case " $(id -G) " in *" $1 "*) ;; *) return 1 ;; esac }

# require_may_own WHAT FOLDER: for something new in that folder, with final_uid, final_gid and final_mode.
require_may_own() {
  is_privileged && return
  [ "${final_uid:-$own_uid}" = "$own_uid" ] || io_failed "$1" "$NOT_PERMITTED"
  read_capabilities
  [ -z "$capabilities" ] || io_failed "give the new $path its capabilities" "$NOT_PERMITTED"
  [ -z "$final_gid" ] || is_own_group "$final_gid" && return
  # It may get its folder's group all the same: on Linux by the set-group-id bit, and elsewhere always.
  read_entry -L "$2" || io_failed "read $2"
  case $final_mode in [2367]???) ;; *) [ "$final_gid" = "$entry_gid" ] && { [ -g "$2" ] || [ ! -d /proc/self ]; } && return ;; esac
  io_failed "$1" "$NOT_PERMITTED"
}

require_may_set_permissions() {
  set -- "set the permissions of $path"
  if [ "$kind" = folder ]; then require_writable_file_system "$1" "$path"; elif ! is_mount_point; then require_writable_file_system "$1" "$folder"; fi
  require_unprotected "$1" "$path"
  if is_privileged; then
    [ "$own_uid" != 0 ] || [ -w "$path" ] || io_failed "$1" "Read-only file system"
    return 0
  fi
  [ "$uid:$final_uid" = "$own_uid:$own_uid" ] || io_failed "$1" "$NOT_PERMITTED"
  is_own_group "$final_gid" && return
  case $final_gid:$final_mode in "$gid":[0145]???) ;; *) io_failed "$1" "$NOT_PERMITTED" ;; esac
}

# A draft and its folder take one each. Only Linux's df gives these columns.
require_inodes() {
  [ -d /proc/self ] || return 0
  within 30 df -Pi "$folder" 2>/dev/null | awk 'NR == 2 && NF >= 6 && $2 + 0 > 0 && $4 ~ /^[01]$/ { none = 1 } END { exit none }' ||
    io_failed "write in the folder of $path" "No space left on device (it has no free inodes)"
}

# Root may also use the blocks that df does not count as available.
require_room() {
  find_deadline_tool
  require_inodes
  obstacle_free=$(within 30 df -Pk "$folder" 2>/dev/null | awk -v root="$(is_privileged && echo 1)" '
    NR > 1 && match($0, / [0-9]+ +[0-9]+ +-?[0-9]+ +([0-9]+%|-) +\//) {
      split(substr($0, RSTART), column, " ")
      if (column[1] > 0) printf "%.0f", (root ? column[1] - column[2] : column[3]) * 1024
    }')
  [ -n "$obstacle_free" ] || return 0
  obstacle_needed=0
  if [ -n "$wanted" ] && read_entry -L "$wanted"; then obstacle_needed=$entry_size; fi
  [ "$obstacle_needed" = 0 ] || [ "$obstacle_needed" -le "$obstacle_free" ] || io_failed "write $path" "No space left on device"
  "$want_backup" && [ "$kind" = file ] || return 0
  [ $((obstacle_needed + size)) -le "$obstacle_free" ] || io_failed "back up $path" "No space left on device"
}
