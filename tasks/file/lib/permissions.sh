# Gives a file its owner and mode, and keeps what else decides who may do what with it.

# set_owner FILE. It comes before set_mode, as it clears the set-id bits.
set_owner() {
  read_entry "$1" || return
  set -- "$1" "${final_uid:-$entry_uid}:${final_gid:-$entry_gid}"
  [ "$2" = "$entry_uid:$entry_gid" ] || attempt chown -h "$2" "$1"
}

# set_mode FILE. Without a fifth digit, GNU's chmod leaves a folder's set-id bits.
set_mode() { [ -z "$final_mode" ] || attempt chmod "0$final_mode" "$1"; }

set_permissions_in_place() {
  read_capabilities
  permissions_before=$mode:$uid:$gid
  set_owner "$path" && set_mode "$path" && restore_capabilities "$path"
  set -- $? "$printed"
  look
  [ "$mode:$uid:$gid" = "$permissions_before" ] || changed=true
  printed=$2
  [ "$1" = 0 ] || io_failed "set the permissions of $path"
}

# Linux takes a program's capabilities away when it is written or given to another owner.
read_capabilities() {
  capabilities=
  [ "$kind" = file ] && have getcap || return 0
  capabilities=$(getcap "$path" 2>/dev/null)
  capabilities=${capabilities#"$path" }
}

# restore_capabilities FILE
restore_capabilities() {
  [ -z "$capabilities" ] || [ -n "$(getcap "$1" 2>/dev/null)" ] || attempt setcap "$capabilities" "$1"
}

# Starts $draft with the old file's access list and extended attributes. GNU's cp can copy those
# alone, and that of the BSDs and macOS along with the content.
copy_attributes() {
  if cp --attributes-only --preserve=mode,xattr "$path" "$draft"; then
    :
  elif [ -n "$mark" ]; then
    cp -p "$path" "$draft"
  elif have getfacl; then
    true >"$draft" && getfacl "$path" | setfacl --set-file=- "$draft"
  fi
  chmod 600 "$draft"
  copy_flags
}

# BusyBox's cp copies no extended attributes, but the target may have getfattr. The descriptor stands
# for $draft, whose name would need escaping.
copy_with_getfattr() {
  [ "$kind" = file ] && have getfattr || return 0
  kept_attributes=$(getfattr -d -e hex -m '^(user|trusted)\.' "$path" 2>/dev/null | sed 1d)
  [ -z "$kept_attributes" ] ||
    printf '# file: /proc/self/fd/3\n%s\n' "$kept_attributes" | setfattr --restore=- 3<"$draft" 2>/dev/null
}

# These are the flags of chattr that are choices, such as not to be dumped. Some can only be set on
# an empty file.
copy_flags() {
  have lsattr || return 0
  kept_flags=$(lsattr -d "$path")
  kept_flags=$(printf '%s' "${kept_flags%% *}" | tr -cd AcCdsSu)
  [ -z "$kept_flags" ] || chattr "+$kept_flags" "$draft" || warn "The flags $kept_flags of $path could not be kept; see chattr."
}

# Gives them to $draft, once it has its content and its owner.
copy_capabilities() {
  [ "$kind" = file ] || return 0
  attempt cp --attributes-only --preserve=xattr "$path" "$draft" && return
  case $printed in *security.capability*) return 1 ;; esac
  read_capabilities
  restore_capabilities "$draft"
}

# With another access list or label, the new file could be open to others than the old one was.
require_same_access_controls() {
  keep_hint="run as a user who may set it (see --run-as), or remove the file first"
  read_entry "$draft" || io_failed "write $path"
  case $mark:$entry_mark in
    +:+) ;;
    +:* | *:+) refuse file-failed "The access list of $path cannot be kept, so it was left as it was." "$keep_hint" ;;
  esac
  if has_selinux chcon && ! chcon --reference="$path" "$draft" 2>/dev/null &&
    [ "$(stat -c %C "$path" 2>/dev/null)" != "$(stat -c %C "$draft" 2>/dev/null)" ]; then
    refuse file-failed "The SELinux label of $path cannot be kept, so it was left as it was." "$keep_hint"
  fi
}

has_selinux() { [ -e /sys/fs/selinux/enforce ] && have "$1"; }

# A new file has what its folder gives it: 0644, or what a default access list says. As with cp, a
# copy is also open to no more users than its source, such as the backup of a secret.
choose_mode_of_copy() {
  read_entry "$draft" || io_failed "write $path"
  set -- $((0$entry_mode | (0$entry_mode & 0444) >> 2))
  read_entry -L "$want_source" || io_failed "read $want_source"
  final_mode=$(printf %04o $((0$entry_mode & 0755 & $1)))
  expect mode "$final_mode"
}
