# The change from $path to $wanted as a unified diff, or one line on why there is none.

DIFF_MAX_INPUT=1048576
DIFF_MAX_OUTPUT=16384
DIFF_SECONDS=10

# Sets $diff.
make_diff() {
  diff_old=/dev/null
  [ "$kind" != file ] || diff_old=$path
  for diff_file in "$diff_old" "$wanted"; do
    diff="No diff: the content is larger than 1 MiB.$NEWLINE"
    [ "$diff_file" = /dev/null ] || { read_entry -L "$diff_file" && [ "$entry_size" -le "$DIFF_MAX_INPUT" ]; } || return 0
  done
  diff="No diff: the content is binary.$NEWLINE"
  [ "$(cat "$diff_old" "$wanted" | tr -cd '\000' | wc -c)" -eq 0 ] || return 0
  diff="No diff: the target has no diff command.$NEWLINE"
  have diff || return 0

  within "$DIFF_SECONDS" diff -a -U 3 -L old -L new "$diff_old" "$wanted" >"$scratch/diff" 2>/dev/null
  case $? in
    0) diff= ;;
    1) diff="--- $diff_old$NEWLINE+++ $path$NEWLINE$(diff_hunks)$NEWLINE" ;;
    *) diff="No diff: the changes are too many to compare.$NEWLINE" ;;
  esac
}

diff_hunks() {
  awk -v room="$DIFF_MAX_OUTPUT" 'NR > 2 {
    room -= length($0) + 1
    if (room < 0) { print "The rest of the diff is left out."; exit }
    print
  }' "$scratch/diff"
}
