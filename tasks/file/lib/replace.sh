# Replaces or removes a file in one step, after its backup.
#
# Drafts are written in $stage, a private folder beside the file, so nobody can open one before it
# has its final permissions. The candidate then moves up, where a validator finds its neighbours.

stage='' candidate='' committing=false

replace_file() {
  write_candidate
  if [ -n "$want_validate" ]; then
    run_validator
    verify_content "$candidate" "The validate command altered the new content, so $path was left as it was." \
      "give a command that only reads the file"
  fi
  back_up
  committing=true
  attempt mv -f "$candidate" "$path" || { discard_drafts; io_failed "replace $path"; }
  discard_drafts
  if [ "$kind" = missing ] && has_selinux restorecon; then restorecon "$path" >/dev/null 2>&1; fi
  look
  verify_content "$path" "$path does not have the content that was just written." "find out what else writes to it"
  verify_permissions
}

remove_path() {
  back_up
  committing=true
  if [ "$kind" = folder ]; then attempt rmdir "$path"; else attempt rm -f "$path"; fi
  discard_drafts
  "$changed" || io_failed "remove $path"
}

has_selinux() { [ -e /sys/fs/selinux/enforce ] && have "$1"; }

# The name is noted first, so that no signal can come between making the folder and knowing of it.
open_stage() {
  stage=$folder.volley-file.${scratch_root##*.}
  attempt mkdir -m 700 "$stage" || { stage=; io_failed "write in the folder of $path"; }
  # BusyBox's mkdir clears this bit, by which a new file gets its folder's group.
  [ ! -g "$folder" ] || [ -g "$stage" ] || chmod g+s "$stage" 2>/dev/null
}

write_candidate() {
  open_stage
  draft=$stage/new
  [ "$kind" != file ] || copy_attributes 2>/dev/null
  attempt dd if="$wanted" of="$draft" bs=65536 conv=fsync || io_failed "write $path"
  verify_content "$draft" "The source changed while it was read, so $path was left as it was." "run the task again"
  set_permissions "$draft" || io_failed "give the new $path its owner and mode"
  [ "$kind" != file ] || keep_access_controls
  candidate=$stage.new
  attempt claim "$candidate" || { candidate=; io_failed "write $path"; }
  attempt mv -f "$draft" "$candidate" || io_failed "write $path"
  rmdir "$stage" 2>/dev/null
  stage=
}

# GNU's cp can carry over an access list and extended attributes.
copy_attributes() {
  if ! cp --attributes-only --preserve=mode,xattr "$path" "$draft" && have getfacl; then
    true >"$draft" && getfacl "$path" | setfacl --set-file=- "$draft"
  fi
  chmod 600 "$draft"
}

has_access_list() { case $(ls -ld "$1") in ??????????+*) ;; *) false ;; esac }

# Without its list or its label, the new file could be open to others than the old one was.
keep_access_controls() {
  keep_hint="run as a user who may set it (see --run-as), or remove the file first"
  if has_access_list "$path" && ! has_access_list "$draft"; then
    refuse file-failed "The access list of $path cannot be kept, so it was left as it was." "$keep_hint"
  fi
  if has_selinux chcon && ! chcon --reference="$path" "$draft" 2>/dev/null &&
    [ "$(stat -c %C "$path" 2>/dev/null)" != "$(stat -c %C "$draft" 2>/dev/null)" ]; then
    refuse file-failed "The SELinux label of $path cannot be kept, so it was left as it was." "$keep_hint"
  fi
}

# verify_content FILE MESSAGE HINT. A mode may keep even its owner from reading a file.
verify_content() {
  [ ! -f "$1" ] || [ -r "$1" ] || return 0
  hash=
  [ ! -f "$1" ] || hash_of "$1"
  [ "$1" != "$path" ] || sha256=$hash
  [ "$hash" = "$wanted_sha256" ] || refuse verify-failed "$2" "$3"
}

# The name is hidden and ends in ~, which keeps it out of what reads a whole folder of settings.
back_up() {
  "$want_backup" && [ "$kind" = file ] || return 0
  open_stage
  attempt cp -p "$path" "$stage/old" || io_failed "back up $path"
  # A file that is being closed to other users leaves no copy that is open to them.
  if others_may_read "$mode" && ! others_may_read "${want_mode:-$mode}"; then
    attempt chmod go= "$stage/old" || io_failed "back up $path"
  fi
  backup_name=${path##*/}
  [ "${#backup_name}" -le 200 ] || backup_name=volley
  backup_stem=$folder.$backup_name.$(date -u +%Y%m%dT%H%M%SZ)
  backup_number=1
  until attempt claim "$backup_stem-$backup_number~"; do
    [ -e "$backup_stem-$backup_number~" ] || [ -L "$backup_stem-$backup_number~" ] || io_failed "back up $path"
    backup_number=$((backup_number + 1))
  done
  backup_path=$backup_stem-$backup_number~
  attempt mv -f "$stage/old" "$backup_path" || { discard_drafts; io_failed "back up $path"; }
}

# claim NAME: makes an empty file, unless the name is taken.
claim() { (set -C && umask 077 && true >"$1"); }

# Runs however the task ends. The disk tells whether the last step was taken, since a signal may
# have come right after it. A backup is kept only if it was.
discard_drafts() {
  if "$committing" && [ ! -e "${candidate:-$path}" ] && [ ! -L "${candidate:-$path}" ]; then
    changed=true
    sha256=${wanted_sha256-}
  fi
  if ! "$changed" && [ -n "$backup_path" ]; then
    rm -f "$backup_path"
    backup_path=
  fi
  [ -z "$candidate" ] || rm -f "$candidate"
  [ -z "$stage" ] || rm -rf "$stage"
  stage='' candidate='' committing=false
}
