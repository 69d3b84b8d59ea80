#!/bin/sh
# The second half of the step `copy`: makes the changes that Volley has worked out from the survey.
# They come as the script changes.sh, whose functions `each_...` call those of the libraries.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/claims.sh volley/deadline.sh volley/scratch.sh
load copy_helpers/listing.sh copy_helpers/verification.sh copy_helpers/obstacles.sh
load copy_helpers/diffs.sh copy_helpers/drafts.sh copy_helpers/commit.sh

# How long it waits for another run that is changing the same destination.
COPY_CLAIM_SECONDS=120

want_validate=${PT_validate-}
show_diff=${PT_show_diff-}
backup_path=

report_state() {
  if ! "$changed"; then
    [ -z "$backup_path" ] || rm -rf "$backup_path"
    backup_path='' all_diffs=''
  fi
  field_text backup_path "$backup_path"
  field_text diff "$all_diffs"
}

report_abort() { report_state; }

trap 'trap "" HUP INT TERM PIPE; remove_stages; task_exit' EXIT

# The claim has the name that the task `file` would give it.
claim_destination() {
  hash_text "$destination"
  read_clock
  claim_deadline=$((now + COPY_CLAIM_SECONDS * 100))
  until claim_take "file.$text_sha256" "copy to $destination"; do
    read_clock
    [ "$now" -lt "$claim_deadline" ] ||
      refuse file-failed "$destination is still being changed by $lock_holder." "let that finish, and run again"
    pause
  done
}

scratch_open
[ -z "$want_validate" ] || prepare_validator
dry_run || claim_destination
locate_destination
list_destination
[ "$fingerprint" = "${PT_fingerprint?}" ] || changed_meanwhile

. "$sent/changes.sh"
each_check
require_no_protected_entry
each_diff
if dry_run; then
  changed=true
else
  on_listed "$sent/leftovers" rm -rf 2>/dev/null || warn "What an interrupted copy left in $destination could not be removed."
  each_draft
  verify_expected
  flush_drafts
  each_backup
  each_change
  each_removal
  verify_expected
fi
field report "$(cat "$sent/report.json")"
succeed ''
