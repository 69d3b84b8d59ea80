# The task `unpack` for the driver: what the destination holds, and whether it may be replaced.
#
# Three lists of entries are compared: the record of what was unpacked, what is there now, and what
# the archive has. The first two suffice to tell that nothing is due. A folder is only ever replaced
# whole, and unasked only if all that it has can be had again from an archive.

# How long it waits for another run that is changing the same path.
UNPACK_CLAIM_SECONDS=120
DIFF_MAX_LINES=50

load volley/driver.sh volley/parameters.sh volley/scratch.sh volley/deadline.sh volley/checksum.sh volley/claims.sh
load file/entry.sh file/request.sh file/obstacles.sh file/permissions.sh
load unpack/archive.sh unpack/survey.sh unpack/stage.sh

sha256='' backup_path='' diff='' printed='' own_uid='' want_backup=false

report_state() {
  "$changed" || diff=
  field_text sha256 "$sha256"
  field_text backup_path "$backup_path"
  field_text diff "$diff"
}

report_abort() { report_state; }

trap 'trap "" HUP INT TERM PIPE; close_stage; task_exit' EXIT

unpack_ensure() {
  read_unpack_request
  scratch_open
  find_deadline_tool
  true >"$scratch/archive.list"
  choose_claim
  dry_run || clear_up_after_killed_runs
  checks_advice="let it finish"
  converge unpack "$UNPACK_CLAIM_SECONDS"
  close_stage
}

read_unpack_request() {
  expect_path destination "$path"
  while case $path in ?*/) ;; *) false ;; esac; do path=${path%/}; done
  folder=${path%/*}/ folder_name=${path##*/}
  case $folder_name in '' | . | ..) invalid destination "must end in the folder's own name" ;; esac
  [ -z "$want_sha256" ] || want_sha256=$(printf '%s' "$want_sha256" | tr A-F a-f)
  check_archive_source
  read_list may_change "$may_change"
  may_change=$list
  find_accounts
}

# The claim is the one that `file` takes for this path. Only root can have that, so another user's
# lies beside the destination.
choose_claim() {
  hash_text "$folder_name"
  stage_stem=.volley-unpack.$(printf %.16s "$text_sha256")
  own_uid=$(id -u)
  if [ "$own_uid" = 0 ]; then
    hash_text "$path"
    claim=file.$text_sha256
  else
    CLAIMS=$folder claim=$stage_stem-claim
  fi
}

# Sets $sha256 if the destination is just what is wanted.
unpack_observe() {
  sha256='' has_seen_archive=$archive_is_unpacked
  look_at_destination
  [ -n "$want_sha256" ] || hash_local_archive
  read_record
  true >"$scratch/present.list"
  [ "$kind" != folder ] || survey_folder "$path" "$scratch/present.list" "$scratch/record.list" "$scratch/archive.list"
  save_output "$scratch/counts" compare_lists counts || out_of_scratch_room
  read -r count_present count_drifted count_added count_at_risk count_differing <"$scratch/counts"
  [ "$record_heading" = "$(wanted_record_heading)" ] && [ "$count_drifted" = 0 ] || return 0
  [ "${want_uid:-$uid}:${want_gid:-$gid}" != "$uid:$gid" ] || sha256=$want_sha256
}

# What cannot be seen is not taken to be missing.
look_at_destination() {
  if read_entry "$path"; then
    kind=$entry_kind mode=$entry_mode uid=$entry_uid gid=$entry_gid mark=$entry_mark
    return
  fi
  kind=missing mode='' uid='' gid='' mark=''
  case $printed in
    *': No such file or directory' | *': Not a directory') ;;
    *) io_failed "read $path" ;;
  esac
}

unpack_compare() {
  case $kind in
    missing | folder) ;;
    link) refuse wrong-file-type "$path is a link to $(readlink "$path")." "put where it leads in destination" ;;
    *) refuse wrong-file-type "$path is not a folder." "remove it first, or correct destination" ;;
  esac
  if [ -n "$sha256" ]; then
    settled "$path already holds the archive"
    [ "$count_added" = 0 ] || outcome="$outcome; entries added since: $count_added"
    return
  fi
  [ -d "$folder" ] || refuse parent-missing "The folder that is to hold $path does not exist." \
    "make it first, with the task file and ensure=directory"
  final_mode=$mode final_uid=${want_uid:-$uid} final_gid=${want_gid:-$gid}
  require_may_change_entries "replace $path"
  require_may_own "give the new $path its owner" "$folder"

  change_function=swap_folder keeps_old=false
  intend "unpack the archive into $path" "unpacked the archive into $path"
  # What else there is to say depends on what the archive has.
  "$has_seen_archive" || return 0
  [ "$count_present" = 0 ] || compare_with_archive
  diff=
  [ "$change_function" = record_folder ] || make_list_diff
  expect sha256 "$want_sha256"
}

compare_with_archive() {
  # A folder that someone else has filled becomes ours only if it has nothing but the archive.
  if [ "$count_differing" = 0 ] && { [ -n "$record_heading" ] || [ "$count_added" = 0 ]; }; then
    change_function=record_folder
    intend "record that $path holds the archive" "recorded that $path holds the archive"
    return
  fi
  object="$path with the archive's content"
  if [ "$count_at_risk" != 0 ]; then
    if [ -z "$record_heading" ] || ! "$may_replace"; then refuse_to_lose; fi
    keeps_old=true object="$object, keeping the old folder"
  fi
  intend "replace $object" "replaced $object"
}

# A folder without a record may be one that others share, such as /usr/local, so nothing replaces it.
refuse_to_lose() {
  at_risk=$(compare_lists at_risk | sort | awk 'NR <= 5 { printf "%s%s", (NR > 1 ? ", " : ""), $0 } NR == 6 { printf ", ..." }')
  [ -n "$record_heading" ] ||
    refuse destination-in-use "$path was not made by this task, and has other content than the archive ($at_risk), so it was left as it was." \
      "give the archive a folder of its own, or move this one away first"
  refuse destination-changed "Replacing $path would lose what was altered or added there ($at_risk), so it was left as it was." \
    "give replace=true to replace it and keep the old folder; for changes that are meant, see may_change"
}

make_list_diff() {
  diff=$(compare_lists diff | sort | awk -v most="$DIFF_MAX_LINES" '
    NR <= most { print substr($0, length($0)), substr($0, 1, length($0) - 2) }
    END { if (NR > most) print "There are", NR - most, "more." }')
  diff=${diff:+$diff$NEWLINE}
}

unpack_prepare() {
  ! "$archive_is_unpacked" || return 0
  open_stage
  unpack_archive
}

unpack_apply() { "$change_function"; }

unpack_unverified() {
  refuse verify-failed "$path does not hold what was just put there." \
    "find out what else writes to it, and check that its file system keeps owners"
}
