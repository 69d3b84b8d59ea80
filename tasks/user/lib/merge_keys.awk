# Reads an authorized_keys, and writes to the file $OUTPUT what it should be, given the keys in the
# file $WANTED and whether they are `exclusive`. Other lines stay as they are. It needs key_line.awk.
#
# It prints the lines of a diff, and `! DATA` for each key that would lose access or gain a limit.
# The file is private, so the diff has only the end of a key and the names of its options.

BEGIN {
  output = ENVIRON["OUTPUT"]
  printf "" >output
  while ((getline line <ENVIRON["WANTED"]) > 0) {
    split_key(line)
    if ((key_data, key_options) in position) continue
    wanted[++count] = line
    comment[count] = key_comment
    position[key_data, key_options] = count
    is_named[key_data] = 1
  }
}

is_remark($0) { print >output; next }

{
  is_key = split_key($0)
  number = is_key && (key_data, key_options) in position ? position[key_data, key_options] : 0
  if (number && (comment[number] == "" || comment[number] == key_comment)) {
    is_there[number] = 1
    print >output
  } else if (exclusive != "true" && !(is_key && key_data in is_named)) {
    print >output
  } else {
    print "-" (is_key ? describe_key() : "a line that is no key")
    if (is_key && !number && !((key_data, "") in position)) print "!", key_data
  }
}

END {
  for (number = 1; number <= count; number++) {
    if (number in is_there) continue
    print wanted[number] >output
    split_key(wanted[number])
    print "+" describe_key()
  }
  if (close(output)) exit 1
}

function describe_key(    names, text) {
  names = key_option_names
  gsub(/=[^,]*/, "", names)
  text = (names == "" ? "" : names " ") key_type " ..." substr(key_data, length(key_data) - 11)
  return substr(text (key_comment == "" ? "" : " " key_comment), 1, 200)
}
