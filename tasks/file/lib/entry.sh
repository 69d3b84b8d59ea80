# Reads what a folder's entry is, and tells of what the system refuses.

# GNU's ls would give sizes in other units.
unset BLOCK_SIZE LS_BLOCK_SIZE

# refuse KIND MESSAGE HINT
refuse() {
  detail_text hint "$3"
  fail "$1" "$2"
}

# attempt COMMAND...: keeps what it prints in $printed, for io_failed.
attempt() { printed=$("$@" 2>&1); }

# io_failed WHAT [REASON]: by default the reason is that of the last attempt. The rest of its
# complaint is left out, as it has temporary names.
io_failed() {
  io_reason=${printed%%"$NEWLINE"*}
  io_reason=${2:-${io_reason##*: }}
  case $io_reason in
    *denied* | *permitted*) io_hint="run as a user who may, such as with --run-as root; for root, see lsattr" ;;
    *Read-only*) io_hint="mount that file system for writing" ;;
    *space* | *quota*) io_hint="make room on that file system" ;;
    *busy*) io_hint="a mount point cannot be replaced or removed; change what is mounted there" ;;
    *) io_hint="check the path and its file system, then run the task again" ;;
  esac
  refuse file-failed "Could not $1: ${io_reason:-no reason was given}." "$io_hint"
}

# read_entry [-L] PATH: sets entry_kind, entry_mode, entry_uid, entry_gid, entry_links, entry_size, and
# entry_mark, which is `+` for an access list. It asks ls, as every system's stat has other options.
read_entry() {
  attempt ls -ldn "$@" || return
  # GNU's ls can complain of an access list, and yet succeed.
  # shellcheck disable=SC2086
  set -- ${printed##ls: *"$NEWLINE"}
  case $1 in
    -*) entry_kind='file' ;;
    d*) entry_kind=folder ;;
    l*) entry_kind='link' ;;
    *) entry_kind=special ;;
  esac
  entry_links=$2 entry_uid=$3 entry_gid=$4 entry_size=$5 entry_mark=${1#?}
  entry_mode='' entry_special=0
  for entry_special_bit in 4 2 1; do
    entry_digit=0
    case $entry_mark in r*) entry_digit=4 ;; esac
    case $entry_mark in ?w*) entry_digit=$((entry_digit + 2)) ;; esac
    case $entry_mark in ??[xst]*) entry_digit=$((entry_digit + 1)) ;; esac
    case $entry_mark in ??[sStT]*) entry_special=$((entry_special + entry_special_bit)) ;; esac
    entry_mode=$entry_mode$entry_digit entry_mark=${entry_mark#???}
  done
  entry_mode=$entry_special$entry_mode
}

# hash_of FILE [NAME]: sets file_sha256. An error calls the file NAME, or else $path.
hash_of() { hash_file "$1" || { printed=$file_complaint; io_failed "read ${2:-$path}"; }; }

# find_real_folder FOLDER: sets real_folder to its path without links, and without a slash at its end.
find_real_folder() {
  real_folder=$(cd -P "$1" 2>/dev/null && pwd -P) || real_folder=$1
  real_folder=${real_folder%/}
}
