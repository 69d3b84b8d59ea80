# Joins the diffs of the files for which Volley wants one, with an empty line between two.

load file/diff.sh

ALL_DIFFS_MAX=49152

all_diffs='' are_diffs_full=false

# add_diff KIND GROUP PATH: KIND is `file` if there is an old one, and otherwise `missing`.
add_diff() {
  if "$are_diffs_full"; then return; fi
  if [ "${#all_diffs}" -gt "$ALL_DIFFS_MAX" ]; then
    all_diffs="$all_diffs${NEWLINE}The other diffs are left out.$NEWLINE" are_diffs_full=true
    return
  fi
  kind=$1 wanted=$sent/content/$2/$3 path=$here/$3
  make_diff
  case $diff in
    '') return ;;
    No*) diff="--- $diff_old$NEWLINE+++ $path$NEWLINE$diff" ;;
  esac
  all_diffs=$all_diffs${all_diffs:+$NEWLINE}$diff
}
