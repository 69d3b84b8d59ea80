# A diff that a task puts together line by line, for a change that is not that of one file's text.

LISTED_DIFF_MAX_BYTES=16384

listed_diff_lines='' listed_diff_title=''

# listed_diff_start TITLE
listed_diff_start() { listed_diff_title=$1 listed_diff_lines=''; }

# listed_diff_add LINES: each of them starts with its sign.
listed_diff_add() {
  [ -z "$1" ] || listed_diff_lines=$listed_diff_lines$1$NEWLINE
}

# listed_diff_change LABEL OLD NEW: the empty text stands for no value.
listed_diff_change() {
  [ "$2" != "$3" ] || return 0
  listed_diff_add "${2:+-$1: $2}"
  listed_diff_add "${3:+"+$1: $3"}"
}

# Adds the field `diff`. After a failure, the lines would tell of what may not have happened.
listed_diff_report() {
  case $changed:$task_fields in
    false:* | *',"_error":'*) listed_diff_lines= ;;
  esac
  if [ "${#listed_diff_lines}" -gt "$LISTED_DIFF_MAX_BYTES" ]; then
    listed_diff_lines=$(printf '%s' "$listed_diff_lines" | head -c "$LISTED_DIFF_MAX_BYTES" | sed '$d')
    listed_diff_add "${NEWLINE}The rest of the diff is left out."
  fi
  field_text diff "${listed_diff_lines:+--- $listed_diff_title$NEWLINE+++ $listed_diff_title$NEWLINE$listed_diff_lines}"
}
