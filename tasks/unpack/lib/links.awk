# Reads the list of an unpacked folder, and prints why it is not safe to use, or nothing.

BEGIN {
  # The kernel follows no more than this, either.
  MOST_HOPS = 40
}

{
  match($0, /\t[^\t]*$/)
  name = substr($0, 1, RSTART - 1)
  state = substr($0, RSTART + 1)
  if (state ~ /^other/ && fault == "") fault = "it has a device, a pipe or a name with a line break"
  if (sub(/^link [0-9]+ [0-9]+ /, "", state)) target_of[links[++link_count] = name] = state
}

END {
  for (i = 1; i <= link_count && fault == ""; i++) {
    if (leads_outside(links[i])) fault = links[i] " is a link to " target_of[links[i]] ", which leads outside the folder"
  }
  if (fault != "") print fault
}

# Follows a link as the kernel would, through any others on the way.
function leads_outside(link,    rest, place, part, hops) {
  place = ""
  for (rest = link "/"; rest != "" && hops <= MOST_HOPS; ) {
    part = substr(rest, 1, index(rest, "/") - 1)
    rest = substr(rest, length(part) + 2)
    if (part == "" || part == ".") continue
    if (part == "..") {
      if (place == "") return 1
      sub(/[^\/]*\/$/, "", place)
    } else if ((place part) in target_of) {
      if (target_of[place part] ~ /^\//) return 1
      rest = target_of[place part] "/" rest
      hops++
    } else {
      place = place part "/"
    }
  }
  return 0
}
