# The stage: a private folder beside the destination, in which the new folder is made, and through
# which the old one leaves. A dry run has its stage in the temporary folder.
#
# What a stage holds tells how far its run has come, so one function clears up after an error, a
# signal and a killed run alike. `old/NAME` is the destination's former self, which is never removed:
# it is put back, or kept as a backup. Only once it is known to hold nothing of value does `old`
# become `spent`.

SYNC_SECONDS=600

stage='' tree=''

# The task works from inside it, so whoever may write in the folder above cannot turn that work on
# another place by renaming it.
open_stage() {
  stage_place=${folder%/}
  stage_place=${stage_place:-/}
  if dry_run; then
    stage=$scratch/stage stage_place=$scratch_parent
  else
    claim_identify $$
    stage=$folder$stage_stem.$claim_identity
  fi
  attempt mkdir -m 700 "$stage" || { stage=; io_failed "write in $stage_place"; }
  { cd -P "$stage" 2>/dev/null && is_own_folder . && [ -z "$(ls -A)" ]; } ||
    io_failed "write in $stage_place" "the new folder is not this user's own"
  # By this bit, new files get their folder's group.
  if [ -g "$folder" ] && read_entry -L "$folder"; then chgrp "$entry_gid" . 2>/dev/null && chmod g+s .; fi
  ln -s "$scratch_root" scratch 2>/dev/null
}

# is_own_folder PATH
is_own_folder() { read_entry "$1" && [ "$entry_kind:$entry_uid" = "folder:$own_uid" ]; }

close_stage() {
  [ -n "$stage" ] || return 0
  cd / && clear_stage "$stage"
  stage=
}

clear_up_after_killed_runs() {
  set +f
  set -- "$folder$stage_stem".*
  set -f
  for killed_stage; do
    if [ ! -d "$killed_stage" ] || ! is_own_folder "$killed_stage"; then continue; fi
    killed_run=${killed_stage#"$folder$stage_stem".}
    if claim_identify "${killed_run%.*}" && [ "$claim_identity" = "$killed_run" ]; then continue; fi
    killed_scratch=$(readlink "$killed_stage/scratch")
    case $killed_scratch in /*/volley-work.????????) ! is_own_folder "$killed_scratch" || rm -rf "$killed_scratch" ;; esac
    clear_stage "$killed_stage"
    [ -z "$backup_path" ] || warn "An earlier run was stopped after it had replaced $path. The old folder is kept as $backup_path."
    # This sweeps up its claim.
    (claim_link=none && claim_held "$claim")
  done
}

# clear_stage STAGE
clear_stage() {
  if [ -d "$1/old/$folder_name" ]; then
    if [ ! -e "$path" ] && [ ! -L "$path" ]; then
      mv "$1/old/$folder_name" "$folder" 2>/dev/null
    else
      changed=true
      keep_as_backup "$1/old/$folder_name"
    fi
  fi
  if [ -d "$1/old/$folder_name" ]; then
    changed=true
    warn "The old $path could not be moved out of $1/old, and is still there."
  elif ! rm -rf "$1" 2>/dev/null; then
    # The archive may have folders that not even their owner may enter.
    { is_own_folder "$1" && chmod -R u+rwx "$1" && rm -rf "$1"; } 2>/dev/null || warn "The temporary folder $1 could not be removed."
  fi
}

# keep_as_backup FOLDER. It gets a name like that of a file's backup.
keep_as_backup() {
  backup_name=$folder_name
  [ "${#backup_name}" -le 200 ] || backup_name=volley
  backup_stem=$folder.$backup_name.$(date -u +%Y%m%dT%H%M%SZ)
  backup_number=1
  while [ -e "$backup_stem-$backup_number~" ] || [ -L "$backup_stem-$backup_number~" ]; do backup_number=$((backup_number + 1)); done
  mv "$1" "$backup_stem-$backup_number~" 2>/dev/null
  # The disk tells whether it has moved, since a signal may have ended mv right after that.
  [ -d "$1" ] || backup_path=$backup_stem-$backup_number~
}

# The new folder has the destination's name and mv is given the folder above, so that this is one
# rename, and never a move into a destination that has appeared meanwhile.
swap_folder() {
  finish_tree
  if [ "$kind" = folder ]; then
    { attempt mkdir old && attempt mv "$path" old/; } || io_failed "replace $path"
  fi
  attempt mv "$tree" "$folder" || [ ! -d "$tree" ] || { close_stage; io_failed "write $path"; }
  changed=true
  ! has_selinux restorecon || restorecon -R "$path" >/dev/null 2>&1
  [ "$kind" != folder ] || "$keeps_old" || give_up_old_folder
  close_stage
}

# The folder itself keeps the owner, mode and access list that it has.
finish_tree() {
  write_record "$tree/$RECORD" || io_failed "write in $stage_place"
  if [ "$mark" = + ]; then
    { stage_access=$(getfacl "$path") && printf '%s\n' "$stage_access" | setfacl --set-file=- "$tree"; } 2>/dev/null ||
      refuse file-failed "The access list of $path cannot be kept, so it was left as it was." "install getfacl and setfacl"
  fi
  { set_owner "$tree" && set_mode "$tree"; } || io_failed "give the new $path its owner and mode"
  # After a power cut, the folder could otherwise be there with empty files.
  within "$SYNC_SECONDS" sync -f . 2>/dev/null || within "$SYNC_SECONDS" sync
}

# A program may have written to it since it was judged.
give_up_old_folder() {
  survey_folder "old/$folder_name" "$scratch/old.list" "$scratch/record.list" "$scratch/archive.list"
  if save_output "$scratch/at-risk" compare_lists at_risk "$scratch/old.list" && [ ! -s "$scratch/at-risk" ]; then
    mv old spent
  else
    warn "$path was written to while it was being replaced, so the old folder is kept."
  fi
}

# For a folder that has the archive's content already.
record_folder() {
  write_record "$RECORD" || io_failed "write in $stage_place"
  attempt mv -f "$RECORD" "$path/" || io_failed "write in $path"
  changed=true
  set_owner "$path" || io_failed "give $path its owner"
  close_stage
}
