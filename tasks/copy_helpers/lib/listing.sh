# Lists what the destination has at the source's paths. However many those are, it takes a handful
# of programs. It enters no link at or below the destination.
#
# Real paths are absolute and have no links. That of the folder / is the empty text.

load volley/parameters.sh volley/checksum.sh file/entry.sh

# The folder with what Volley has sent. It is private, and also holds this task's own lists.
sent=$PT__installdir/copy_helpers/files
[ -f "$sent/entries.sh" ] || fail invalid-parameter "This task is only a part of the plan step 'copy'."

destination=${PT_destination?}
want_delete=${PT_delete?}
# Every try at this copy starts the names of its stages alike, and so finds what a killed one has left.
stage_prefix=.volley-file.${PT_stage_prefix?}-

# Sets $root to the destination's real path. The destination itself may be a link, or be missing.
locate_destination() {
  expect_path destination "$destination"
  have stat || refuse file-failed "The target has no stat command." "install coreutils, or a BusyBox that has stat"
  if [ ! -d "${destination%/*}/" ]; then
    read_entry -L "${destination%/*}/" || case $printed in *denied*) io_failed "read $destination" ;; esac
    refuse parent-missing "The folder of $destination does not exist." "make it first, with the task file and ensure=directory"
  fi
  require_trusted_links
  find_real_folder "${destination%/*}/"
  root=$real_folder/${destination##*/}
  root=${root%/}
}

# Another user's link above the destination is followed only to what is that user's own.
require_trusted_links() {
  link_path=${destination%/*}
  while [ -n "$link_path" ]; do
    if [ -L "$link_path" ]; then
      { read_entry "$link_path" && link_uid=$entry_uid && read_entry -L "$link_path"; } || io_failed "read $link_path"
      case $link_uid in
        0 | "$entry_uid" | "$(id -u)") ;;
        *)
          refuse wrong-file-type "$link_path is a link of user $link_uid to a folder that is not that user's." \
            "if the link can be trusted, put where it leads in destination"
          ;;
      esac
    fi
    link_path=${link_path%/*}
  done
}

changed_meanwhile() {
  refuse destination-changed "Something else changed $destination during the copy." "find out what writes there, and run again"
}

# name_folder RELATIVE: sets $here to the real path of a folder in the destination. The empty text is
# the destination, and `..` its parent.
name_folder() {
  case $1 in
    ..) here=${root%/*} ;;
    *) here=$root${1:+/$1} ;;
  esac
}

# enter_folder RELATIVE. Whoever may write beside a folder can swap its name for a link, but cannot
# swap the working directory. So all changes are made there, by relative paths.
enter_folder() {
  name_folder "$1"
  if ! cd -P "$here/" 2>/dev/null; then
    [ ! -d "$here/" ] || io_failed "read $here/" "Permission denied"
    changed_meanwhile
  fi
  [ "${PWD%/}" = "$here" ] || changed_meanwhile
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# say WORDS TEXT: writes a line of the listing to descriptor 3.
say() {
  case $2 in
    *[[:cntrl:]]*) printf '%s x%s\n' "$1" "$(printf '%s' "$2" | od -An -v -tx1 | tr -d ' \n')" ;;
    *) printf '%s =%s\n' "$1" "$2" ;;
  esac >&3
}

# on_listed LIST COMMAND...: runs the command on the paths in that file, each of which ends in NUL.
on_listed() {
  listed_file=$1
  shift
  [ ! -s "$listed_file" ] || xargs -0 "$@" <"$listed_file"
}

# stat_listed LIST GNU_FORMAT BSD_FORMAT: writes a line for each path to $sent/stats.
stat_listed() {
  if stat -c %f / >/dev/null 2>&1; then set -- "$1" stat -c "$2"; else set -- "$1" stat -f "$3"; fi
  printed=$(on_listed "$@" 2>&1 >"$sent/stats")
}

# hash_listed LIST: writes a line for each path to $sent/hashes.
hash_listed() {
  if have sha256sum; then set -- "$1" sha256sum; elif have sha256; then set -- "$1" sha256 -r; else set -- "$1" shasum -a 256; fi
  printed=$(on_listed "$@" 2>&1 >"$sent/sums") &&
    sed 's/^\\*\([0-9a-f]*\).*/sha256 =\1/' "$sent/sums" >"$sent/hashes"
}

reading_failed() {
  case $printed in *'No such file or directory'*) changed_meanwhile ;; esac
  io_failed "read $destination"
}

# Writes $sent/listing and sets $fingerprint to its hash. It also lists the files that were found in
# $sent/files, and the stages of earlier tries in $sent/leftovers.
# shellcheck disable=SC2094
list_destination() {
  absent_folder=none
  {
    say root "$root/"
    . "$sent/entries.sh"
    stat_listed "$sent/found" '%f %u %g %h %s %i %Y' '%Xp %u %g %l %z %i %m' || reading_failed
    list_mount_points >&3
    # A folder's size and time move with what else it holds, and must not move the fingerprint.
    awk '{ print "stat =" (/^4/ ? $1 " " $2 " " $3 " 1" : $0) }' "$sent/stats" >&3
  } 3>"$sent/listing" 4>"$sent/found" 5>"$sent/files" 6>"$sent/leftovers" ||
    refuse tmpdir-failed "Could not write to $PT__installdir." "make room there, or set tmpdir"
  hash_of "$sent/listing" "$sent/listing"
  fingerprint=$file_sha256
}

list_mount_points() {
  if [ -r /proc/self/mountinfo ]; then
    ROOT=$root/ awk '
      { point = $5; gsub(/\\040/, " ", point); gsub(/\\134/, "\\", point) }
      index(point "/", ENVIRON["ROOT"]) == 1 { print "mount =" $5 }' /proc/self/mountinfo
  else
    mount 2>/dev/null | sed -n 's/ type [^ ]* (/ (/; s/.* on \(\/.*\) (.*/mount =\1/p'
  fi
}

# list_folder RELATIVE [ENTRY]: enters that folder if it is one. With `delete`, it lists all the names
# there under the number of the source's entry. entries.sh calls this for a folder before its own.
list_folder() {
  is_in_folder=false
  name_folder "$1"
  case $here/ in "$absent_folder"/*) return ;; esac
  if [ -n "$here" ] && { [ -L "$here" ] || [ ! -d "$here" ]; }; then
    absent_folder=$here
    return
  fi
  enter_folder "$1"
  is_in_folder=true listed_entry=${2-}
  set +f
  if "$want_delete" && [ -n "$listed_entry" ]; then
    [ -r . ] || io_failed "read $here/" "Permission denied"
    set -- * .[!.]* ..?*
  else
    set -- "$stage_prefix"*
  fi
  set -f
  for listed_name; do
    exists "./$listed_name" || continue
    case $listed_name in
      "$stage_prefix"*) printf '%s\0' "$here/$listed_name" >&6 ;;
      # Another run is at work in this one.
      .volley-*) ;;
      *) say "name $listed_entry" "$listed_name" ;;
    esac
  done
}

# look_for KIND [ENTRY NAME]...: the source has these as a `file` or a `folder` in the present folder.
look_for() {
  "$is_in_folder" || return 0
  listed_kind=$1
  shift
  while [ $# -gt 0 ]; do
    if exists "./$2"; then
      printf 'found =%s\n' "$1" >&3
      printf '%s\0' "$here/$2" >&4
      if [ "$listed_kind" = file ] && [ -f "./$2" ] && [ ! -L "./$2" ]; then
        [ -r "./$2" ] || io_failed "read $here/$2" "Permission denied"
        printf '%s\0' "$here/$2" >&5
      fi
    fi
    shift 2
  done
}
