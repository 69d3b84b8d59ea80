# Makes the list of a folder's entries from what tools have printed into $FOLDER.
#
# `entries` has a hexadecimal mode, an owner, a group and a name on each line. From that, the steps
# `files` and `links` print the names to look into. The step `list` then adds what `checksums` and
# `targets` say of them.

BEGIN {
  folder = ENVIRON["FOLDER"]
  if (step == "files") {
    read_names(ENVIRON["RECORDED"])
    read_names(ENVIRON["UNPACKED"])
  } else if (step == "list") {
    read_checksums()
    while ((getline link < (folder "/targets")) > 0) if ((getline target < (folder "/targets")) > 0) target_of[substr(link, 3)] = target
  }
  while ((getline line < (folder "/entries")) > 0) {
    split(line, word, " ")
    name = substr(line, index(line, " ./") + 3)
    mode = from_hexadecimal(word[1])
    type = int(mode / 4096)
    if (step == "list") print name "\t" state(name, type, sprintf("%o", mode % 4096), word[2] " " word[3])
    else if (step == "links" ? type == 10 : type == 8 && (ENVIRON["RECORDED"] == "" || name in is_named)) print "./" name
  }
}

function state(name, type, permissions, owners) {
  if (type == 4) return "folder " permissions " " owners
  if (type == 8) return "file " permissions " " owners " " (name in checksum_of ? checksum_of[name] : "unread")
  return type == 10 ? "link " owners " " target_of[name] : "other"
}

function read_names(list,    line) {
  while (list != "" && (getline line < list) > 0) if (sub(/\t[^\t]*$/, "", line)) is_named[line] = 1
}

# GNU's sha256sum starts a line with a backslash if it has escaped anything in the name.
function read_checksums(    line, is_escaped, name) {
  while ((getline line < (folder "/checksums")) > 0) {
    is_escaped = sub(/^\\/, "", line)
    if (!index(line, " ./")) continue
    name = substr(line, index(line, " ./") + 3)
    checksum_of[is_escaped ? unescaped(name) : name] = substr(line, 1, 64)
  }
}

function unescaped(rest,    at, text) {
  for (; (at = index(rest, "\\")) > 0; rest = substr(rest, at + 2)) {
    text = text substr(rest, 1, at - 1) (substr(rest, at + 1, 1) == "r" ? "\r" : "\\")
  }
  return text rest
}

function from_hexadecimal(digits,    i, number) {
  for (i = 1; i <= length(digits); i++) number = number * 16 + index("123456789abcdef", tolower(substr(digits, i, 1)))
  return number
}
