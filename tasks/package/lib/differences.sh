# The result's `packages`: how the database differs after a transaction, or would.
#
# An entry of the database is a line `PACKAGE VERSION STATE`, where PACKAGE has its architecture only
# if that is foreign. A difference is a line `PACKAGE OLD NEW STATE`, with `-` for a missing version.
# The values are kept in variables, since the scratch folder goes with the transaction.

# shellcheck disable=SC2016
DIFFERENCES_QUOTE='
  function quote(text) {
    gsub(/[^ -~]|["\\]/, "?", text)
    return text == "-" ? "null" : "\"" text "\""
  }'

entries_before() { printf '%s\n' "$change_before" | database_entries; }

# Prints the entries that the plan in $scratch/plan would leave.
entries_predicted() {
  { entries_before | sed 's/^/= /'; database_shorten 2 <"$scratch/plan"; } | awk '
    function take_out(package, version, list, count) {
      for (count = split(versions[package], list, " "); count > 0; count--) {
        if (version == "" || list[count] "" == version "") delete state[package " " list[count]]
      }
    }
    { sub(/^0:/, "", $3) }
    $1 == "=" { state[$2 " " $3] = $4; versions[$2] = versions[$2] " " $3 }
    $1 == "-" { take_out($2, $3) }
    $1 == "+" { arrivals[$2 " " $3]; if ($4 != "beside") take_out($2, "") }
    END {
      for (entry in arrivals) state[entry] = "installed"
      for (entry in state) print entry, state[entry]
    }'
}

# Prints the differences between entries_before and the entries on stdin. Where rpm keeps several
# versions of a package, as of the kernel, each one that comes or goes is a difference of its own.
differences_find() {
  { sed 's/^/after /'; entries_before | sed 's/^/before /'; } | awk '
    { entry = $2 " " $3 " " $4; if ($1 == "after") after[entry]; else before[entry] }
    END {
      for (entry in before) {
        split(entry, part, " ")
        if (entry in after) stays[part[1]]; else { left[part[1]]++; old[part[1]] = part[2]; gone[entry] }
      }
      for (entry in after) if (!(entry in before)) { split(entry, part, " "); came[part[1]]++; new[entry] }
      for (entry in new) {
        split(entry, part, " ")
        moves[part[1]] = left[part[1]] == 1 && came[part[1]] == 1 && !(part[1] in stays)
        print part[1], moves[part[1]] ? old[part[1]] : "-", part[2], part[3]
      }
      for (entry in gone) { split(entry, part, " "); if (!moves[part[1]]) print part[1], part[2], "-", "-" }
    }' | sort
}

# differences_json DIFFERENCES
differences_json() {
  printf '%s\n' "$1" | awk "$DIFFERENCES_QUOTE"'
    BEGIN { printf "[" }
    NF {
      printf "%s{\"name\":%s,\"old\":%s,\"new\":%s", count++ ? "," : "", quote($1), quote($2), quote($3)
      printf "%s}", $3 == "-" || $4 == "installed" ? "" : ",\"state\":" quote($4)
    }
    END { printf "]" }'
}

# Sets predicted_differences, predicted_json and is_reboot_predicted, from $scratch/plan.
differences_predict() {
  predicted_differences=$(entries_predicted | differences_find)
  predicted_json=$(differences_json "$predicted_differences")
  is_reboot_predicted=false
  for differences_package in $(differences_arrivals "$predicted_differences"); do
    if reboot_follows "$differences_package"; then is_reboot_predicted=true; fi
  done
}

# differences_arrivals DIFFERENCES: prints the packages that get a new version.
differences_arrivals() { printf '%s\n' "$1" | awk 'NF && $3 != "-" { print $1 }'; }

# Sets $differences and packages_json, from change_before and change_now.
differences_measure() {
  # Only an uninstall can leave no packages at all. After any other move, the listing has failed.
  if [ -z "$change_now" ] && [ "$target_move" != uninstall ]; then
    packages_json=null
    database_failed "it listed no packages, so what the transaction has changed is not known"
  fi
  differences=$(printf '%s\n' "$change_now" | database_entries | differences_find)
  packages_json=$(differences_json "$differences")
}
