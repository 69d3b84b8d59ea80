# The SHA-256 of a file, with whichever tool this system has.

# hash_file FILE: sets file_sha256, or fails with the system's complaint in file_complaint.
hash_file() {
  if have sha256sum; then set -- "$1" sha256sum; elif have sha256; then set -- "$1" sha256; else set -- "$1" shasum -a 256; fi
  file_sha256=
  file_complaint=$(exec 2>&1 && exec <"$1" && shift && "$@") || return
  file_sha256=${file_complaint%% *}
}
