# Turns $PATTERN into a POSIX extended regular expression that every grep reads alike.
#
# It accepts only what pattern.ps1 can give the same meaning on Windows. At anything else it prints
# the rest of the pattern, and fails. docs/reference/file.md describes the dialect.

BEGIN {
  for (i = 1; i < 128; i++) code[sprintf("%c", i)] = i
  for (i = 128; i < 192; i++) continuation_bytes = continuation_bytes sprintf("%c", i)
  # Each class is a list of ranges of codes.
  class["alpha"] = "65 90 97 122"
  class["upper"] = "65 90"
  class["lower"] = "97 122"
  class["digit"] = class["d"] = "48 57"
  class["alnum"] = "48 57 65 90 97 122"
  class["xdigit"] = "48 57 65 70 97 102"
  class["w"] = "48 57 65 90 95 95 97 122"
  class["space"] = class["s"] = "9 9 11 13 32 32"
  class["blank"] = "9 9 32 32"
  class["punct"] = "33 47 58 64 91 96 123 126"

  # `previous` is start, atom or other: only an atom can be repeated, and no alternative may be empty.
  previous = "start"
  for (rest = ENVIRON["PATTERN"]; rest != ""; ) {
    token_start = rest
    translated = translated next_token()
  }
  token_start = ""
  if (depth || previous == "start") reject()
  print translated
}

function reject() {
  print token_start
  exit 1
}

function take(size,    taken) {
  taken = substr(rest, 1, size)
  rest = substr(rest, size + 1)
  return taken
}

function next_token(    sign) {
  if (rest ~ /^([*+?]|[{][0-9,])/) return repetition()
  sign = take(1)
  if (sign == "(") {
    if (rest ~ /^[?]:/) take(2)
    else if (rest ~ /^[?]/) reject()
    depth++
    previous = "start"
  } else if (sign == "|" || sign == ")") {
    if (previous == "start" || (sign == ")" && !depth--)) reject()
    previous = sign == "|" ? "start" : "atom"
  } else if (sign == "^" || sign == "$") {
    # Elsewhere neither could ever fit, so the character itself was probably meant.
    if (sign == "^" ? previous != "start" : rest != "" && rest !~ /^[|)]/) reject()
    previous = "other"
  } else {
    previous = "atom"
    return atom(sign)
  }
  return sign
}

function repetition(    token, bounds, n) {
  if (previous != "atom") reject()
  previous = "other"
  if (rest !~ /^[{]/) {
    token = take(1)
  } else {
    if (!match(rest, /^[{][0-9]+(,[0-9]*)?[}]/)) reject()
    token = take(RLENGTH)
    n = split(substr(token, 2, length(token) - 2), bounds, ",")
    if (bounds[1] + 0 > 255 || bounds[n] + 0 > 255 || (bounds[n] != "" && bounds[n] + 0 < bounds[1] + 0)) reject()
  }
  # Whether a repetition is lazy makes no difference to whether a line fits.
  if (rest ~ /^[?]/) take(1)
  return token
}

function atom(sign,    letter) {
  if (sign == ".") return sign
  if (sign == "[") return bracket()
  if (!(sign in code)) {
    while (rest != "" && index(continuation_bytes, substr(rest, 1, 1))) sign = sign take(1)
    return "(" sign ")"
  }
  if (sign != "\\") return literal(sign)
  if (rest !~ /^[sdwSDW]/) return literal(escaped())
  letter = take(1)
  split("", members)
  add_ranges(class[tolower(letter)])
  return set_of_members(letter != tolower(letter))
}

function literal(sign) { return index("\\^$.[|()*+?{", sign) ? "\\" sign : sign }

# Returns the character that a backslash and the next one stand for. To some, \< and \> are a word's ends.
function escaped(    sign) {
  sign = take(1)
  if (sign == "t") return "\t"
  if (!(sign in code) || sign ~ /[A-Za-z0-9<>]/) reject()
  return sign
}

function add_ranges(ranges,    ends, n, i, member) {
  n = split(ranges, ends, " ")
  for (i = 1; i < n; i += 2) for (member = ends[i] + 0; member <= ends[i + 1] + 0; member++) members[member] = 1
}

function bracket(    is_negated, name, low, high) {
  split("", members)
  # This is a class that lacks its outer brackets.
  if (rest ~ /^:[a-z]+:\]/) reject()
  is_negated = rest ~ /^\^/
  if (is_negated) take(1)
  do {
    if (match(rest, /^\[:[a-z][a-z]+:\]/)) {
      name = take(RLENGTH)
      name = substr(name, 3, length(name) - 4)
      if (!(name in class)) reject()
      add_ranges(class[name])
    } else if (rest ~ /^\\[sdw]/) {
      add_ranges(class[substr(take(2), 2)])
    } else {
      low = high = bracket_member()
      if (rest ~ /^-./ && rest !~ /^-\]/) {
        take(1)
        high = bracket_member()
      }
      if (high < low) reject()
      add_ranges(low " " high)
    }
  } while (rest !~ /^\]/)
  take(1)
  return set_of_members(is_negated)
}

function bracket_member(    sign) {
  if (rest ~ /^\[[:.=]/) reject()
  sign = take(1)
  if (!(sign in code)) reject()
  return code[sign == "\\" ? escaped() : sign]
}

# POSIX has no escapes in brackets. A ] must come first, a - last, and a ^ anywhere but first.
function set_of_members(is_negated,    member, list) {
  if (93 in members) list = "]"
  for (member = 1; member < 128; member++) {
    if (member in members && member != 10 && member != 45 && member != 93 && member != 94) list = list sprintf("%c", member)
  }
  if (94 in members && list == "" && !is_negated) return 45 in members ? "[-^]" : "\\^"
  return "[" (is_negated ? "^" : "") list (94 in members ? "^" : "") (45 in members ? "-" : "") "]"
}
