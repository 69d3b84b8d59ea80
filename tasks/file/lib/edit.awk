# Prints a file with a line or a block put in or taken out. All other bytes stay as they are.
#
# $FOLDER has the file as `original` and the line or block as `text`. For each of match, after and
# before, PARAMETER.fits there has a line that starts with the number of each line that fits it.
# What was done, or why nothing could be, goes to `verdict`, in the words that edit.sh reads.
# lines.ps1 does the same on Windows.

BEGIN {
  folder = ENVIRON["FOLDER"]
  read_original()
  while ((getline record < (folder "/text")) > 0) {
    sub(/\r$/, "", record)
    wanted[++wanted_count] = record ""
  }
  read_fits("match", fits_match)
  read_fits("after", fits_after)
  read_fits("before", fits_before)

  if (kind == "block") verdict = edit_block()
  else verdict = removes ? remove_line() : put_line()
  if (verdict ~ /^(add|replace)/ && would_mix_encodings()) refuse("not-utf8")
  write_file()
  print verdict > (folder "/verdict")
}

function refuse(reason) {
  print reason > (folder "/verdict")
  exit
}

# Fills text[] and ending[]. New lines are to end as the first one does.
function read_original(    record) {
  while ((getline record < (folder "/original")) > 0) {
    if (++count == 1 && index(record, "\357\273\277") == 1) {
      order_mark = substr(record, 1, 3)
      record = substr(record, 4)
    }
    ending[count] = sub(/\r$/, "", record) ? "\r\n" : "\n"
    # Joined to a string, a line such as 1.0 is no longer equal to 1.
    text[count] = record ""
  }
  if (count && !ends_in_break) {
    sub(/\n/, "", ending[count])
    if (text[count] ending[count] == "") delete ending[count--]
  }
  line_break = count && ending[1] == "\r\n" ? "\r\n" : "\n"
}

function read_fits(parameter, fits,    record) {
  while ((getline record < (folder "/" parameter ".fits")) > 0) fits[substr(record, 1, index(record, ":") - 1) + 0] = 1
}

function write_file(    i, j) {
  printf "%s", order_mark
  if (count && insert_at == count + 1 && ending[count] !~ /\n/) ending[count] = line_break
  for (i = 1; i <= count + 1; i++) {
    if (i == insert_at) for (j = 1; j <= wanted_count; j++) printf "%s%s", wanted[j], line_break
    if (i <= count && !(i in dropped)) printf "%s%s", text[i], ending[i]
  }
}

# Adds the nth number to a list for a message.
function listed(list, n, number) {
  if (n == 1) return number
  return n <= 5 ? list ", " number : n == 6 ? list ", ..." : list
}

function is_wanted_line(i) { return kind == "line" && wanted_count && text[i] == wanted[1] }

# Sets `first` and `last` to the part that after and before leave, and tells whether after fits.
# The wanted line never bounds the part, or the next run would not find it there.
function find_part(    i, n, list) {
  first = 1
  last = count
  for (i = 1; i <= count; i++) {
    if (!(i in fits_after) || is_wanted_line(i)) continue
    first = i + 1
    list = listed(list, ++n, i)
  }
  if (n > 1) refuse("several-after " n " " list)
  if (has_after && !n) return 0
  for (i = count; i >= first; i--) if (i in fits_before && !is_wanted_line(i)) last = i - 1
  return 1
}

# Returns the number of the one line of the part that fits match, or 0.
function find_match(    i, n, list, found) {
  for (i = first; i <= last; i++) {
    if (!(i in fits_match)) continue
    found = i
    list = listed(list, ++n, i)
  }
  if (n > 1) refuse("several-match " n " " list)
  # Where lines end in a carriage return alone, this one would be the whole file.
  if (found && index(text[found], "\r")) refuse("lone-return " found)
  return found + 0
}

function put_line(    i, found) {
  if (!find_part()) refuse("no-anchor")
  found = find_match()
  for (i = first; i <= last && !found; i++) if (is_wanted_line(i)) found = i
  if (!found) return insert()
  # An indented line shows that it is meant for the block in which it was found.
  if (wanted[1] !~ /^[ \t]/) keep_out_of_match_block(found)
  if (is_wanted_line(found)) return "none"
  text[found] = wanted[1]
  return "replace " found
}

function remove_line(    i, n, found, has_part) {
  has_part = find_part()
  found = find_match()
  for (i = first; i <= last; i++) if (i == found || is_wanted_line(i)) dropped[i] = ++n
  if (n && !has_part) refuse("no-anchor")
  return n ? "remove " n : "none"
}

function insert() {
  insert_at = has_after ? first : last + 1
  # A line that opens another block belongs with the line below it. That block's next edit would remove ours.
  if (!has_after && insert_at <= count && insert_at > first && text[insert_at - 1] ~ /^[ \t]*[#;<\/].*BEGIN/) insert_at--
  keep_out_of_match_block(insert_at)
  return "add"
}

# In sshd's settings, all that follows a Match line holds only for the connections that it names.
function keep_out_of_match_block(at,    i) {
  if (!is_for_sshd || has_after || has_before) return
  for (i = 1; i <= wanted_count && wanted[i] ~ /^[ \t]*(#|$)/; i++) continue
  if (i > wanted_count || is_match_line(wanted[i])) return
  for (i = at - 1; i >= 1 && !is_match_line(text[i]); i--) continue
  if (i >= 1 && tolower(text[i]) !~ /^[ \t]*match[ \t]+all[ \t]*$/) refuse("in-match-block " i)
}

function is_match_line(line) { return tolower(line) ~ /^[ \t]*match[ \t=]/ }

function trimmed(line) {
  sub(/^[ \t]+/, "", line)
  sub(/[ \t]+$/, "", line)
  return line ""
}

function marker_with(word,    rest, at, line) {
  for (rest = ENVIRON["MARKER"]; (at = index(rest, "{mark}")) > 0; rest = substr(rest, at + 6)) line = line substr(rest, 1, at - 1) word
  return line rest
}

# Sets opens_at and closes_at, if the block is there. An editor may have indented its markers.
function find_markers(    i, n, list, line, opening, closing) {
  opening = trimmed(marker_with("BEGIN"))
  closing = trimmed(marker_with("END"))
  for (i = 1; i <= wanted_count; i++) if (trimmed(wanted[i]) == opening || trimmed(wanted[i]) == closing) refuse("marker-in-block")
  for (i = 1; i <= count; i++) {
    line = trimmed(text[i])
    if (line == opening) opens_at = i
    else if (line == closing) closes_at = i
    else continue
    list = listed(list, ++n, i)
  }
  if (n && (n != 2 || !opens_at || closes_at < opens_at)) refuse("damaged " n " " (n == 1 ? "line " : "lines ") list)
}

function edit_block(    i, is_same) {
  find_markers()
  if (removes) {
    for (i = opens_at; opens_at && i <= closes_at; i++) dropped[i] = 1
    return opens_at ? "remove" : "none"
  }
  if (!opens_at) return add_block()
  is_same = closes_at - opens_at - 1 == wanted_count
  for (i = 1; i <= wanted_count && is_same; i++) is_same = text[opens_at + i] == wanted[i]
  if (is_same) return "none"
  for (i = opens_at + 1; i < closes_at; i++) dropped[i] = 1
  insert_at = closes_at
  return "replace"
}

function add_block(    i) {
  if (!find_part()) refuse("no-anchor")
  for (i = wanted_count; i >= 1; i--) wanted[i + 1] = wanted[i]
  wanted[1] = marker_with("BEGIN")
  wanted_count += 2
  wanted[wanted_count] = marker_with("END")
  return insert()
}

# What is written is UTF-8, which a reader of a file in Latin-1, say, would take for other letters.
function would_mix_encodings(    i, line, high, more, has_high) {
  high = "[\200-\377]"
  more = "[\200-\277]"
  for (i = 1; i <= wanted_count; i++) if (wanted[i] ~ high) has_high = 1
  for (i = 1; i <= count && has_high; i++) {
    line = text[i]
    gsub("[\302-\337]" more "|[\340-\357]" more more "|[\360-\364]" more more more, "", line)
    if (line ~ high) return 1
  }
  return 0
}
