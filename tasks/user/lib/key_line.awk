# Takes a line of authorized_keys apart: [OPTIONS] TYPE BASE64 [COMMENT].

function trim(text) {
  sub(/^[ \t]+/, "", text)
  sub(/[ \t\r]+$/, "", text)
  return text
}

function is_remark(line) { return trim(line) ~ /^(#|$)/ }

# Sets key_options, key_option_names, key_type, key_data and key_comment. Returns whether the line has
# the shape of a key.
function split_key(line,    at, character, is_quoted, unquoted) {
  line = trim(line)
  key_options = key_option_names = key_type = key_data = key_comment = ""
  if (line !~ /^(ssh|ecdsa|sk)-/) {
    for (at = 1; at <= length(line); at++) {
      character = substr(line, at, 1)
      if (substr(line, at, 2) == "\\\"") at++
      else if (character == "\"") is_quoted = !is_quoted
      else if (is_quoted) continue
      else if (character == " " || character == "\t") break
      else unquoted = unquoted character
      if (character == "\"" && is_quoted) unquoted = unquoted "\""
    }
    key_options = substr(line, 1, at - 1)
    # An option with a quoted value is left here as NAME=".
    key_option_names = tolower(unquoted)
    line = trim(substr(line, at))
  }
  if (!match(line, /^(ssh|ecdsa|sk)-[^ \t]+[ \t]+/)) return 0
  key_type = trim(substr(line, 1, RLENGTH))
  line = substr(line, RLENGTH + 1)
  if (!match(line, "^[A-Za-z0-9+/]+=*([ \t]|$)")) return 0
  key_data = trim(substr(line, 1, RLENGTH))
  key_comment = trim(substr(line, RLENGTH + 1))
  return 1
}
