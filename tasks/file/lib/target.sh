# What is at the path, its permissions, and the errors that tell of either.

# refuse KIND MESSAGE HINT
refuse() {
  detail_text hint "$3"
  fail "$1" "$2"
}

# attempt COMMAND...: keeps what it prints in $printed, for io_failed.
attempt() { printed=$("$@" 2>&1); }

# io_failed WHAT: gives only the system's reason, as the rest of a complaint has temporary names.
io_failed() {
  io_reason=${printed%%"$NEWLINE"*}
  io_reason=${io_reason##*: }
  case $io_reason in
    *denied* | *permitted*) io_hint="run as a user who may, such as with --run-as root; for root, see lsattr" ;;
    *Read-only*) io_hint="mount that file system for writing" ;;
    *space* | *quota*) io_hint="make room on that file system" ;;
    *busy*) io_hint="a mount point cannot be replaced or removed; change what is mounted there" ;;
    *) io_hint="check the path and its file system, then run the task again" ;;
  esac
  refuse file-failed "Could not $1: ${io_reason:-no reason was given}." "$io_hint"
}

wrong_type() {
  case $kind in
    file) refuse wrong-file-type "$path is a file, not a folder." "remove it with ensure=absent, or correct path" ;;
    folder) refuse wrong-file-type "$path is a folder, not a file." "put the file's own name in path" ;;
    link)
      refuse wrong-file-type "$path is a link to $(readlink "$path")." \
        "put where it leads in path, or remove it with ensure=absent"
      ;;
    *) refuse wrong-file-type "$path is a device, a pipe or a socket." "correct path; this task leaves those alone" ;;
  esac
}

# Sets folder, kind, mode, uid, gid and links. What cannot be seen is not taken to be missing.
look() {
  folder=${path%/*}/
  kind=missing mode='' uid='' gid='' links=''
  if ! attempt stat -c '%a %u %g %h %F' "$path"; then
    case $printed in
      *': No such file or directory' | *': Not a directory') return ;;
      *) io_failed "read $path" ;;
    esac
  fi
  # shellcheck disable=SC2086
  set -- $printed
  mode=000$1 uid=$2 gid=$3 links=$4
  mode=${mode#"${mode%????}"}
  case $5 in
    regular) kind='file' ;;
    directory) kind=folder ;;
    symbolic) kind='link' ;;
    *) kind=special ;;
  esac
}

# hash_of FILE [NAME]: sets $hash. An error calls the file NAME, or else $path.
hash_of() {
  attempt sha256sum "$1" || io_failed "read ${2:-$path}"
  # A name with a backslash puts one before the sum.
  hash=${printed#\\}
  hash=${hash%% *}
}

# Sets $differences, as words, and the final_mode, final_uid and final_gid that are to be.
compare_permissions() {
  final_mode=${want_mode:-$mode} final_uid=${want_uid:-$uid} final_gid=${want_gid:-$gid}
  differences=
  [ "${want_mode:-$mode}" = "$mode" ] || differences=", mode $want_mode"
  [ "$final_uid" = "$uid" ] || differences="$differences, owner $want_owner"
  [ "$final_gid" = "$gid" ] || differences="$differences, group $want_group"
  differences=${differences#, }
}

# As with cp, a copy is open to no more users than its source, such as the backup of a secret.
choose_new_mode() {
  final_mode=0644
  [ -n "$want_source" ] || return 0
  attempt stat -L -c %a "$want_source" || io_failed "read $want_source"
  final_mode=$(printf %04o $((0$printed & 0755)))
}

# set_permissions FILE. chown comes first, as it clears the set-id bits.
set_permissions() {
  attempt stat -c %u:%g "$1" || return
  permissions_owner=${final_uid:-${printed%:*}}:${final_gid:-${printed#*:}}
  [ "$permissions_owner" = "$printed" ] || attempt chown -h "$permissions_owner" "$1" || return
  # Without a fifth digit, GNU's chmod leaves a folder's set-id bits.
  attempt chmod "0$final_mode" "$1"
}

# Some file systems accept a mode or an owner, and ignore it.
verify_permissions() {
  [ "$mode:$uid:$gid" != "$final_mode:${final_uid:-$uid}:${final_gid:-$gid}" ] || return 0
  refuse verify-failed "$path has mode $mode, owner $uid and group $gid, which is not what was set." \
    "check that its file system keeps permissions, and that this user may set these"
}

warn_unless_writable() {
  [ -w "$folder" ] || warn "A real run would fail, as this user cannot write in the folder that holds $path."
}
