# Compares the list $PRESENT with record.list and archive.list in $FOLDER. `show` says what to print:
#
#   counts    how many entries are present, drifted, added, at risk and differing, in that order
#   at_risk   the names of those at risk
#   diff      a name, a tab and +, - or ~ for each entry that replacing the folder would change
#
# drifted     was unpacked, and has been altered or removed, although $MAY_CHANGE does not allow that
# added       is in neither the record nor the archive
# at risk     is neither as it was unpacked nor as the archive has it, so no archive can bring it back
# differing   is not as the archive has it, or is left from the one before

BEGIN {
  read_list(ENVIRON["FOLDER"] "/record.list", recorded)
  read_list(ENVIRON["FOLDER"] "/archive.list", packed)
  read_list(ENVIRON["PRESENT"], present)
  changeable_count = split(ENVIRON["MAY_CHANGE"], changeable, "\n")
  for (i = 1; i <= changeable_count; i++) {
    sub(/^(\.\/)+/, "", changeable[i])
    sub(/\/+$/, "", changeable[i])
  }

  for (name in recorded) if (!is_as_in(recorded, name) && !may_change(name)) drifted++
  for (name in packed) {
    if (is_as_in(packed, name)) continue
    differing++
    if (show == "diff") print name "\t" (name in present ? "~" : "+")
  }
  for (name in present) {
    present_count++
    if (!(name in packed)) {
      if (name in recorded) differing++
      else added++
      if (show == "diff") print name "\t-"
    }
    if (is_as_in(recorded, name) || is_as_in(packed, name)) continue
    at_risk++
    if (show == "at_risk") print name
  }
  if (show == "counts") print present_count + 0, drifted + 0, added + 0, at_risk + 0, differing + 0
}

function read_list(file, states,    line) {
  while ((getline line < file) > 0) if (match(line, /\t[^\t]*$/)) states[substr(line, 1, RSTART - 1)] = substr(line, RSTART + 1)
}

function is_as_in(states, name) { return name in states && name in present && states[name] == present[name] }

function may_change(name,    i) {
  for (i = 1; i <= changeable_count; i++) if (changeable[i] != "" && index(name "/", changeable[i] "/") == 1) return 1
  return 0
}
