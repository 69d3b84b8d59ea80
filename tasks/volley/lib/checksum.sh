# The SHA-256 of a file or a text, with whichever tool this system has.

# Prints that of its input, and perhaps further words. It takes the place of the subshell that calls it.
hash_input() {
  if have sha256sum; then exec sha256sum; elif have sha256; then exec sha256; else exec shasum -a 256; fi
}

# hash_file FILE: sets file_sha256, or fails with the system's complaint in file_complaint.
hash_file() {
  file_sha256=
  file_complaint=$(exec 2>&1 && exec <"$1" && hash_input) || return
  file_sha256=${file_complaint%% *}
}

# hash_text TEXT: sets text_sha256.
hash_text() {
  text_sha256=$(printf '%s' "$1" | hash_input)
  text_sha256=${text_sha256%% *}
}

# require_checksum EXPECTED ORIGIN: ends the task unless $file_sha256 is that. ORIGIN names the file.
require_checksum() {
  [ "$file_sha256" != "$1" ] || return 0
  detail_text expected "$1"
  detail_text actual "$file_sha256"
  fail checksum-mismatch "The SHA-256 of $2 is $file_sha256, not $1. Find out why the file differs before changing sha256."
}
