#!/bin/sh
# Reads or replaces the authorized_keys in $KEYS_HOME, as $KEYS_ACTION says. It runs as the account
# itself, so that no link, however well timed, leads it to a file that the account could not reach.
#
# `read` prints the owner and mode of .ssh and of the file on one line, and then the content. `write`
# takes the content from descriptor 3. `other` prints the file $KEYS_FILE. A failure prints its reason.
set -u
umask 077

stop() {
  printf '%s\n' "$1" >&2
  exit 1
}

describe() {
  if [ -e "$1" ]; then stat -c '%u %a' "$1"; else echo - -; fi
}

if [ "$KEYS_ACTION" = other ]; then
  [ ! -f "$KEYS_FILE" ] || [ ! -r "$KEYS_FILE" ] || head -c "$KEYS_MAX_BYTES" "$KEYS_FILE"
  exit
fi

folder=$KEYS_HOME/.ssh
file=$folder/authorized_keys
[ -x "$KEYS_HOME" ] || stop "the account may not enter $KEYS_HOME"
for path in "$folder" "$file"; do
  [ ! -L "$path" ] || stop "$path is a link, which is never followed"
done
if [ -e "$folder" ]; then
  [ -d "$folder" ] || stop "$folder is not a folder"
  [ -x "$folder" ] || stop "the account may not enter $folder"
fi
if [ -e "$file" ]; then
  [ -f "$file" ] || stop "$file is not a plain file"
  [ -r "$file" ] || stop "the account may not read $file"
  [ "$(stat -c %s "$file")" -le "$KEYS_MAX_BYTES" ] || stop "$file is larger than $KEYS_MAX_BYTES bytes"
fi

if [ "$KEYS_ACTION" = read ]; then
  echo "$(describe "$folder") $(describe "$file")"
  [ ! -e "$file" ] || cat "$file"
  exit
fi

[ -d "$folder" ] || mkdir "$folder" || exit
# With five digits, GNU's chmod also clears the bit that a folder inherits from a setgid home.
chmod 00700 "$folder" || exit
draft=$folder/.authorized_keys.volley
trap 'rm -f "$draft"' EXIT
trap 'exit 1' HUP INT TERM
rm -f "$draft"
dd of="$draft" conv=fsync <&3 && chmod 600 "$draft" && mv -f "$draft" "$file" || exit
if command -v restorecon >/dev/null; then restorecon "$folder" "$file"; fi
exit 0
