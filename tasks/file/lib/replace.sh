# Replaces or removes a file in one step, after its backup.
#
# The draft is written in $stage, a private folder beside the file, so nobody can open it before it
# has its final permissions.

stage='' draft='' committing=false

replace_file() {
  prepare_replacement
  attempt mv -f "$draft" "$path"
  finish_replacement $?
}

# Does all but the last step, which is to rename $draft.
prepare_replacement() {
  write_draft
  if [ -n "$want_validate" ]; then
    run_validator
    verify_draft "The validate command altered the new content, so $path was left as it was." \
      "give a command that only reads the file"
  fi
  back_up
  committing=true
}

# finish_replacement STATUS: that of the rename.
finish_replacement() {
  discard_drafts
  [ "$1" = 0 ] || io_failed "replace $path"
  if [ "$kind" = missing ] && has_selinux restorecon; then restorecon "$path" >/dev/null 2>&1; fi
}

remove_path() {
  back_up
  committing=true
  if [ "$kind" = folder ]; then attempt rmdir "$path"; else attempt rm -f "$path"; fi
  discard_drafts
  "$changed" || io_failed "remove $path"
}

# The name is noted first, so that no signal can come between making the folder and knowing of it.
open_stage() {
  [ -z "$stage" ] || return 0
  stage=$folder.volley-file.${scratch_root##*.}
  attempt mkdir -m 700 "$stage" || { stage=; io_failed "write in the folder of $path"; }
  # BusyBox's mkdir clears this bit, by which a new file gets its folder's group.
  [ ! -g "$folder" ] || [ -g "$stage" ] || chmod g+s "$stage" 2>/dev/null
}

write_draft() {
  open_stage
  draft=$stage/new
  [ "$kind" != file ] || copy_attributes 2>/dev/null
  # Not every BSD's dd can sync its own file.
  attempt dd if="$wanted" of="$draft" bs=65536 conv=fsync ||
    case $printed in *conv*) attempt dd if="$wanted" of="$draft" bs=65536 && sync ;; *) false ;; esac ||
    io_failed "write $path"
  copy_with_getfattr || io_failed "give the new $path its extended attributes" "setfattr failed"
  set_owner "$draft" || io_failed "give the new $path its owner and mode"
  copy_capabilities || io_failed "give the new $path its capabilities"
  verify_draft "The source changed while it was read, so $path was left as it was." "run the task again"
  [ -n "$final_mode" ] || [ -z "$want_source" ] || choose_mode_of_copy
  set_mode "$draft" || io_failed "give the new $path its owner and mode"
  [ "$kind" != file ] || require_same_access_controls
}

# verify_draft MESSAGE HINT. A mode may keep even its owner from reading a file.
verify_draft() {
  [ ! -f "$draft" ] || [ -r "$draft" ] || return 0
  file_sha256=
  [ ! -f "$draft" ] || hash_of "$draft"
  [ "$file_sha256" = "$wanted_sha256" ] || refuse verify-failed "$1" "$2"
}

# The name is hidden and ends in ~, which keeps it out of what reads a whole folder of settings.
back_up() {
  "$want_backup" && [ "$kind" = file ] || return 0
  open_stage
  attempt cp -a "$path" "$stage/old" || io_failed "back up $path"
  # A file that is being closed to other users leaves no copy that is open to them.
  if others_may_read "$mode" && ! others_may_read "${want_mode:-$mode}"; then
    attempt chmod go= "$stage/old" || io_failed "back up $path"
  fi
  backup_name=${path##*/}
  [ "${#backup_name}" -le 200 ] || backup_name=volley
  backup_stem=$folder.$backup_name.$(date -u +%Y%m%dT%H%M%SZ)
  backup_number=1
  until attempt reserve "$backup_stem-$backup_number~"; do
    [ -e "$backup_stem-$backup_number~" ] || [ -L "$backup_stem-$backup_number~" ] || io_failed "back up $path"
    backup_number=$((backup_number + 1))
  done
  backup_path=$backup_stem-$backup_number~
  attempt mv -f "$stage/old" "$backup_path" || { discard_drafts; io_failed "back up $path"; }
}

# reserve NAME: makes an empty file, unless the name is taken.
reserve() { (set -C && umask 077 && true >"$1"); }

# Runs however the task ends. The disk tells whether the last step was taken, since a signal may
# have come right after it. A backup is kept only if it was.
discard_drafts() {
  if "$committing" && [ ! -e "${draft:-$path}" ] && [ ! -L "${draft:-$path}" ]; then
    changed=true
    sha256=$wanted_sha256
  fi
  if ! "$changed" && [ -n "$backup_path" ]; then
    rm -f "$backup_path"
    backup_path=
  fi
  [ -z "$stage" ] || rm -rf "$stage"
  stage='' draft='' committing=false
}
