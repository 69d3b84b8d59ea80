# Turns any bytes into JSON. Each function leaves its answer in $json.

# json_string TEXT: the answer is ASCII; bytes that are not UTF-8 become U+FFFD.
json_string() {
  case $1 in
    *[![:print:]]* | *[\"\\]*) json=\"$(printf '%s' "$1" | json_escape)\" ;;
    *) json=\"$1\" ;;
  esac
}

# json_optional TEXT: null for the empty text.
json_optional() {
  if [ -n "$1" ]; then json_string "$1"; else json=null; fi
}

# json_words WORD...: an array of strings.
json_words() {
  json_items=
  for json_word; do
    json_string "$json_word"
    json_items=$json_items,$json
  done
  json="[${json_items#,}]"
}

# awk gets numbers, not bytes, because its implementations disagree about anything but ASCII.
json_escape() {
  od -An -v -tu1 | awk '
    function put(code) {
      if (code == 34 || code == 92) printf "\\%c", code
      else if (code == 10) printf "\\n"
      else if (code >= 32 && code < 127) printf "%c", code
      else if (code < 65536) printf "\\u%04x", code
      else printf "\\u%04x\\u%04x", 55296 + int((code - 65536) / 1024), 56320 + code % 1024
    }
    function start(bits, bytes, smallest) { point = bits; owed = bytes; least = smallest }
    function take(byte) {
      if (owed && byte >= 128 && byte < 192) {
        point = point * 64 + byte - 128
        if (--owed) return
        put(point < least || point > 1114111 || (point >= 55296 && point < 57344) ? 65533 : point)
        return
      }
      if (owed) { owed = 0; put(65533) }
      if (byte < 128) put(byte)
      else if (byte < 192 || byte >= 248) put(65533)
      else if (byte < 224) start(byte - 192, 1, 128)
      else if (byte < 240) start(byte - 224, 2, 2048)
      else start(byte - 240, 3, 65536)
    }
    { for (i = 1; i <= NF; i++) take($i + 0) }
    END { if (owed) put(65533) }'
}
