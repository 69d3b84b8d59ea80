# Reads the parameter `keys`, which is a text or a JSON list of texts, each with any number of lines.
# Writes the keys to the file $OUTPUT, or prints what is wrong with them. It needs key_line.awk.

BEGIN {
  BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
  # How many fields a key of each type has, and the length of the last one where that is fixed.
  FIELDS["ssh-ed25519"] = 2; LAST_LENGTH["ssh-ed25519"] = 32
  FIELDS["ecdsa-sha2-nistp256"] = 3; LAST_LENGTH["ecdsa-sha2-nistp256"] = 65
  FIELDS["ecdsa-sha2-nistp384"] = 3; LAST_LENGTH["ecdsa-sha2-nistp384"] = 97
  FIELDS["ecdsa-sha2-nistp521"] = 3; LAST_LENGTH["ecdsa-sha2-nistp521"] = 133
  FIELDS["ssh-rsa"] = 3
  FIELDS["sk-ssh-ed25519@openssh.com"] = 3
  FIELDS["sk-ecdsa-sha2-nistp256@openssh.com"] = 4
  FLAGS = "^((no-)?(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding|touch-required|verify-required)|restrict|cert-authority)$"
  SETTINGS = "^(command|environment|expiry-time|from|permitlisten|permitopen|principals|tunnel)=\"$"
  MAX_LINE = 8192
}

{ parameter = parameter $0 "\n" }

END {
  if (parameter ~ /PRIVATE KEY|PuTTY-User-Key-File/) refuse("holds a private key; give the public one, from the file that ends in .pub")
  printf "" >ENVIRON["OUTPUT"]
  if (parameter ~ /^\[/) read_list(parameter)
  else read_item(parameter)
}

function refuse(complaint) {
  print complaint
  exit
}

function read_list(text,    item, escape) {
  if (text !~ /^\[(".*")?\]\n$/) refuse("must be a key or a list of keys")
  while (match(text, /"/)) {
    text = substr(text, RSTART + 1)
    item = ""
    while (match(text, /["\\]/) && substr(text, RSTART, 1) != "\"") {
      escape = substr(text, RSTART + 1, 1)
      if (escape ~ /[bfu]/) refuse("cannot hold a control character")
      item = item substr(text, 1, RSTART - 1) (escape == "n" ? "\n" : escape == "r" ? "\r" : escape == "t" ? "\t" : escape)
      text = substr(text, RSTART + 2)
    }
    if (!RSTART) refuse("must be a key or a list of keys")
    item = item substr(text, 1, RSTART - 1)
    text = substr(text, RSTART + 1)
    read_item(item)
  }
}

# A text without a key is refused, as it may come from a lookup that has gone wrong.
function read_item(text,    lines, count, number, has_key, problem) {
  count = split(text, lines, "\n")
  for (number = 1; number <= count; number++) {
    if (is_remark(lines[number])) continue
    has_key = 1
    keys_read++
    problem = find_problem(trim(lines[number]))
    if (problem != "") refuse("has a fault in key " keys_read ": " problem)
    print trim(lines[number]) >ENVIRON["OUTPUT"]
  }
  if (!has_key) refuse("holds a text with no key in it; for no keys, give the empty list")
}

function find_problem(line,    names, count, number) {
  if (length(line) > MAX_LINE) return "it is longer than " MAX_LINE " bytes"
  if (line ~ /[\001-\010\013-\037\177]/) return "it holds a control character"
  if (!split_key(line)) return "it is not a public key; give a line such as 'ssh-ed25519 AAAA... comment', and not a file's name"
  if (!(key_type in FIELDS)) return "its type is not Ed25519, ECDSA or RSA, or it is a certificate"
  # sshd passes over a key that has an option which it does not know.
  count = split(key_option_names, names, ",")
  for (number = 1; number <= count; number++) {
    if (names[number] !~ FLAGS && names[number] !~ SETTINGS) return "sshd does not know its option " number ", or the value lacks its double quotes"
  }
  if (key_comment ~ /(ssh|ecdsa|sk)-[^ \t]+[ \t]+AAAA/) return "a second key follows on its line; give each a line of its own"
  return find_problem_in_data()
}

# The data is a row of fields, each with its length in front. The first repeats the type.
function find_problem_in_data(    bytes, size, at, fields, field_length, type, offset) {
  size = decode(key_data, bytes)
  for (at = 0; at + 4 <= size; at += 4 + field_length) {
    field_length = ((bytes[at] * 256 + bytes[at + 1]) * 256 + bytes[at + 2]) * 256 + bytes[at + 3]
    if (++fields == 1 && field_length == length(key_type)) {
      for (offset = 0; offset < field_length; offset++) type = type sprintf("%c", bytes[4 + offset] + 0)
    }
  }
  if (length(key_data) % 4 || at != size || type != key_type || fields != FIELDS[key_type] ||
    key_type in LAST_LENGTH && field_length != LAST_LENGTH[key_type]) return "it is damaged or cut short; copy it again"
  if (key_type == "ssh-rsa" && field_length < 128) return "sshd takes no RSA key of less than 1024 bits"
  return ""
}

# Fills `bytes` from index 0, and returns how many there are.
function decode(text, bytes,    at, size, value, scale) {
  sub(/=+$/, "", text)
  size = 0
  scale = 1
  for (at = 1; at <= length(text); at++) {
    value = value * 64 + index(BASE64, substr(text, at, 1)) - 1
    scale *= 64
    if (scale >= 256) {
      scale /= 256
      bytes[size++] = int(value / scale)
      value %= scale
    }
  }
  return size
}
