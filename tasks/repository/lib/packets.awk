# Reads OpenPGP packets (RFC 9580), as the numbers that od prints. For each primary key it prints the
# key's version and, in printf's octal escapes, the bytes whose hash is its fingerprint. If the input is
# anything but whole public keys, it ends by printing `private` or `invalid`.

{ for (field = 1; field <= NF; field++) bytes[size++] = $field + 0 }

END {
  at = 0
  while (at < size) {
    read_header()
    if (tag == 5 || tag == 7) stop("private")
    # After a key come its signatures, trust, user ids, subkeys, attributes and padding.
    if (at + packet_size > size || tag != 6 && (!keys || tag !~ /^(2|12|13|14|17|21)$/)) stop("invalid")
    if (tag == 6) print_key()
    if (tag == 2) is_signed = 1
    at += packet_size
  }
  if (!is_signed) stop("invalid")
}

function stop(verdict) {
  print verdict
  exit
}

function read_number(count,    number) {
  while (count--) number = number * 256 + bytes[at++]
  return number
}

# Sets tag and packet_size. A key has no packet whose length is partial or left open.
function read_header(    first) {
  first = bytes[at++]
  if (first < 128) stop("invalid")
  if (first < 192) {
    tag = int((first - 128) / 4)
    if (first % 4 == 3) stop("invalid")
    packet_size = read_number(first % 4 == 2 ? 4 : first % 4 + 1)
    return
  }
  tag = first - 192
  packet_size = bytes[at++]
  if (packet_size == 255) packet_size = read_number(4)
  else if (packet_size >= 224) stop("invalid")
  else if (packet_size >= 192) packet_size = (packet_size - 192) * 256 + bytes[at++] + 192
}

function print_key(    version, offset) {
  version = bytes[at]
  if (version != 4 && version != 6 || packet_size < 38 || packet_size > 65535) stop("invalid")
  keys++
  is_signed = 0
  printf "%d %s", version, version == 4 ? "\\0231" : "\\0233\\0000\\0000"
  printf "\\0%03o\\0%03o", int(packet_size / 256), packet_size % 256
  for (offset = 0; offset < packet_size; offset++) printf "\\0%03o", bytes[at + offset]
  print ""
}
