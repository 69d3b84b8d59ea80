# Checks that files have the content and the permissions that they were given. Some file systems
# accept a mode or an owner, and ignore it. Paths are relative to the working directory.

expected_files=0

# note_permissions MODE UID GID PATH...: any of the first three may be empty.
note_permissions() {
  expected_words="${1:--} ${2:--} ${3:--}"
  shift 3
  for expected_path; do
    printf '%s %s\n' "$expected_words" "$here/${expected_path#./}" >&3
    printf '%s\0' "$PWD/$expected_path"
  done >>"$sent/permission_paths" 3>>"$sent/permissions"
}

# note_content [SHA256 PATH]... A mode may keep even its owner from reading a file.
note_content() {
  while [ $# -gt 0 ]; do
    if [ -r "$2" ] || [ ! -f "$2" ]; then
      expected_files=$((expected_files + 1))
      printf '=%s %s\n' "$1" "$here/${2#./}" >&3
      printf '%s\0' "$PWD/$2"
    fi
    shift 2
  done >>"$sent/content_paths" 3>>"$sent/contents"
}

# Checks what has been noted since the last call. The list of the files stays, for flush_drafts.
verify_expected() {
  if [ -s "$sent/permissions" ]; then verify_permissions; fi
  if [ -s "$sent/contents" ]; then verify_contents; fi
  true >"$sent/permissions" && true >"$sent/permission_paths" && true >"$sent/contents"
}

# Only the last three digits of a mode are compared, as not every stat gives more. They are compared as
# text, since BusyBox's awk reads a number with a leading zero as octal.
verify_permissions() {
  stat_listed "$sent/permission_paths" '%a %u %g' '%Lp %u %g' || reading_failed
  unexpected_path=$(FOUND=$sent/stats awk '
  function digits(mode) { return "=" substr("000" mode, length(mode) + 1) }
  {
    getline line <ENVIRON["FOUND"]
    split(line, found, " ")
    if (($1 != "-" && digits($1) != digits(found[1])) || ($2 != "-" && $2 != found[2]) || ($3 != "-" && $3 != found[3])) {
      print substr($0, index($0, "/"))
      exit
    }
  }' "$sent/permissions")
  [ -z "$unexpected_path" ] || refuse verify-failed "$unexpected_path did not take the mode, owner or group that was set." \
    "check that its file system keeps permissions, and that this user may set these"
}

verify_contents() {
  hash_listed "$sent/content_paths" || reading_failed
  unexpected_path=$(FOUND=$sent/hashes awk '{
    getline line <ENVIRON["FOUND"]
    if (line != "sha256 " $1) { print substr($0, index($0, "/")); exit }
  }' "$sent/contents")
  [ -z "$unexpected_path" ] || refuse verify-failed "The new $unexpected_path does not have the content that was sent." \
    "check its file system, and that of tmpdir"
}
