# Lists a folder's entries, and reads and writes the record of what was unpacked.
#
# A list has a line for each entry: its name, a tab, and its state. The record is such a list under a
# heading. docs/reference/unpack.md describes it, and a new release must go on reading it.

RECORD=.volley-unpack
RECORD_FORMAT='volley-unpack 1'

out_of_scratch_room() { refuse tmpdir-failed "Could not write to $scratch_parent." "make room there, or set TMPDIR"; }

wanted_record_heading() { echo "$RECORD_FORMAT $want_sha256 $want_strip ${want_uid:--} ${want_gid:--}"; }

# Sets $record_heading, which is empty without a record, and writes record.list.
read_record() {
  record_heading=
  true >"$scratch/record.list"
  [ "$kind" = folder ] && [ -f "$path/$RECORD" ] && [ ! -L "$path/$RECORD" ] || return 0
  attempt head -n 1 "$path/$RECORD" || io_failed "read $path/$RECORD"
  case $printed in "$RECORD_FORMAT "*) record_heading=$printed ;; *) return 0 ;; esac
  save_output "$scratch/record.list" tail -n +2 "$path/$RECORD" || out_of_scratch_room
}

# write_record FILE. It is private, since the folder may be one that a web server hands out.
write_record() {
  printed=$(exec 2>&1 && umask 077 && { wanted_record_heading && cat "$scratch/archive.list"; } >"$1") &&
    set_owner "$1"
}

# compare_lists SHOW [PRESENT]: see compare.awk.
compare_lists() {
  MAY_CHANGE=$may_change FOLDER=$scratch PRESENT=${2:-$scratch/present.list} \
    awk -v show="$1" -f "$PT__installdir/unpack/tasks/lib/compare.awk"
}

# survey_folder FOLDER LIST [RECORDED UNPACKED]: with those two lists, only files that they name are
# read, since what was added may be large.
survey_folder() {
  survey_recorded=${3-} survey_unpacked=${4-}
  # A program that runs there may remove a file at any moment.
  printed=$( (cd "$1" && gather_entries) 2>&1 | grep -a -v 'No such file or directory' | head -n 1)
  [ -z "$printed" ] || io_failed "read all of $path"
  save_output "$2" run_survey_step list || out_of_scratch_room
}

run_survey_step() {
  FOLDER=$scratch RECORDED=$survey_recorded UNPACKED=$survey_unpacked \
    awk -v step="$1" -f "$PT__installdir/unpack/tasks/lib/survey.awk"
}

# Writes the three files that survey.awk reads. It prints only complaints.
gather_entries() {
  if stat -c %f . >/dev/null 2>&1; then set -- -c '%f %u %g %n'; else set -- -f '%Xp %u %g %N'; fi
  within "$ARCHIVE_SECONDS" find . -mindepth 1 -path "./$RECORD" -prune -o \
    -name "*$NEWLINE*" -prune -exec echo '0 0 0 ./(a name with a line break)' \; -o -exec stat "$@" {} + >"$scratch/entries"
  [ $? != "$TIMED_OUT" ] || echo "it took more than an hour"

  if have sha256sum; then set -- sha256sum; elif have sha256; then set -- sha256 -r; else set -- shasum -a 256; fi
  run_survey_step files | tr '\n' '\000' | xargs -0 "$@" >"$scratch/checksums"

  run_survey_step links | while IFS= read -r survey_link; do
    survey_target=$(readlink "$survey_link" && echo .)
    survey_target=${survey_target%"$NEWLINE".}
    case $survey_target in *[[:cntrl:]]*) survey_target='/(a name with a control character)' ;; esac
    printf '%s\n%s\n' "$survey_link" "$survey_target"
  done >"$scratch/targets"
}
