# Changes the destination: renames drafts into place, sets permissions, removes, and backs up first.
# Each name is relative to the working directory, and starts with `./`.
#
# A signal may come right after a change, so $changed is set before it, and put back if the change
# has failed without any effect.

load file/permissions.sh file/secrecy.sh file/replace.sh

# back_up_file NAME MODE: for a source that is one file. MODE is the one that it is to get.
back_up_file() {
  path=$here/$1 folder=$here/ stage=$here/$stage_name want_mode=$2 want_backup=true
  read_entry "$path" || changed_meanwhile
  kind=$entry_kind mode=$entry_mode
  back_up
}

# The backup of a folder lies beside it, where neither `delete` nor a web server comes upon it.
open_backup_folder() {
  backup_name=${root##*/}
  [ "${#backup_name}" -le 200 ] || backup_name=volley
  backup_stem=${root%/*}/.$backup_name.$(date -u +%Y%m%dT%H%M%SZ)
  backup_number=1
  until attempt mkdir -m 700 "$backup_stem-$backup_number~"; do
    exists "$backup_stem-$backup_number~" || io_failed "back up $destination"
    backup_number=$((backup_number + 1))
  done
  backup_path=$backup_stem-$backup_number~
}

# back_up_entries NAME...
back_up_entries() {
  backup_folder=$backup_path${here#"$root"}
  { attempt mkdir -p "$backup_folder" && attempt cp -a "$@" "$backup_folder/"; } || io_failed "back up $here/${1#./}"
}

# adjust MODE UID GID NAME...: sets permissions in place. UID and GID may be empty.
adjust() {
  note_permissions "$@"
  final_mode=$1 final_owner=$2${3:+:$3}
  shift 3
  listed_before=$(ls -ldn "$@" 2>&1)
  for adjusted_name; do [ ! -L "$adjusted_name" ] || changed_meanwhile; done
  was_changed=$changed changed=true
  change_owner "$@" && attempt chmod "$final_mode" "$@" && return
  [ "$(ls -ldn "$@" 2>&1)" != "$listed_before" ] || changed=$was_changed
  io_failed "set the permissions of $here/${1#./}"
}

# change_owner NAME... Linux takes a program's capabilities away when it gets another owner.
change_owner() {
  [ -n "$final_owner" ] || return 0
  if ! have getcap || [ -z "$(getcap "$@" 2>/dev/null)" ]; then
    attempt chown -h "$final_owner" "$@"
    return
  fi
  kind='file'
  for path; do
    read_capabilities
    attempt chown -h "$final_owner" "$path" && restore_capabilities "$path" || return
  done
}

enter_drafts() {
  enter_stage
  cd ./ready 2>/dev/null || changed_meanwhile
}

# place NAME...: given a folder to move into, mv neither follows a link of that name nor nests in it.
place() {
  was_changed=$changed changed=true
  attempt mv -f "$@" ../.. && return
  changed=$was_changed failed_name=
  for placed_name; do
    if exists "$placed_name"; then failed_name=${failed_name:-$placed_name}; else changed=true; fi
  done
  io_failed "write $here/${failed_name#./}"
}

# label_new NAME...: gives what has been placed the SELinux label that the policy has for its path.
label_new() {
  has_selinux restorecon || return 0
  (cd ../.. && restorecon -R "$@") >/dev/null 2>&1
}

# remove NAME...: rm follows no link, and Volley has found no mount point among these.
remove() {
  was_changed=$changed changed=true
  attempt rm -rf "$@" && return
  changed=$was_changed failed_name=
  for removed_name; do
    if exists "$removed_name"; then failed_name=${failed_name:-$removed_name}; fi
    # A folder may have lost some of what it held.
    if ! exists "$removed_name" || [ -d "$removed_name" ]; then changed=true; fi
  done
  io_failed "remove $here/${failed_name#./}"
}
