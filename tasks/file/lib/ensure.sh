# The task `file` for the driver: what is at a path, and how that differs from the request.

# How long it waits for another run that is changing the same path.
FILE_CLAIM_SECONDS=120

load volley/driver.sh volley/parameters.sh volley/scratch.sh volley/deadline.sh volley/checksum.sh
load file/entry.sh file/request.sh file/permissions.sh file/obstacles.sh file/diff.sh file/secrecy.sh
load file/validate.sh file/replace.sh file/source.sh file/edit.sh file/link.sh

sha256='' backup_path='' diff='' diff_of=none printed='' claim='' own_uid=''

report_state() {
  "$changed" || diff=
  # The rest of an edited file may be well known, so guesses at a secret could be tried against this.
  [ -z "$edit_kind" ] || [ -z "$secret_content" ] || sha256=
  field_text sha256 "$sha256"
  field_text backup_path "$backup_path"
  field_text diff "$diff"
  field_text old_to "$link_old_to"
}

report_abort() { report_state; }

trap 'trap "" HUP INT TERM PIPE; discard_drafts; task_exit' EXIT

file_ensure() {
  read_request
  folder=${path%/*}/
  checks_advice="let it finish"
  converge file "$FILE_CLAIM_SECONDS"
}

file_observe() {
  look
  sha256=
  case $want_ensure in link | absent) observe_link ;; esac
  [ "$kind:$want_ensure" = file: ] || return 0
  if [ -n "$edit_kind" ]; then
    observe_edited_file
  elif [ -r "$path" ] || { [ -n "$wanted" ] && ! "$applied"; }; then
    hash_of "$path"
    sha256=$file_sha256
  else
    # A mode may keep even its owner from reading a file. Its draft was read, or its old self.
    sha256=$wanted_sha256
  fi
}

# Sets kind, mode, uid, gid, links, size and mark. What cannot be seen is not taken to be missing.
look() {
  if read_entry "$path"; then
    kind=$entry_kind mode=$entry_mode uid=$entry_uid gid=$entry_gid links=$entry_links size=$entry_size mark=$entry_mark
    return
  fi
  kind=missing mode='' uid='' gid='' links='' size=0 mark=''
  case $printed in
    *': No such file or directory' | *': Not a directory') ;;
    *) io_failed "read $path" ;;
  esac
}

file_compare() {
  [ "$kind" != special ] || wrong_type
  # Whoever may write in the folder could have put a link there, to turn the change on another file.
  [ "$kind" != link ] || [ "$want_ensure" = absent ] || [ "$want_ensure" = link ] || wrong_type
  compare_permissions
  case $want_ensure:$kind:${wanted:+content} in
    absent:*) compare_absence ;;
    link:*) compare_link ;;
    directory:file:* | *:folder:content) wrong_type ;;
    directory:missing:*) compare_new_folder ;;
    *:content) if [ -n "$edit_kind" ]; then compare_edit; else compare_content; fi ;;
    *:missing:*)
      refuse file-not-found "$path does not exist, so it has no permissions to set." \
        "give content, source or ensure=directory to make it"
      ;;
    *) compare_permissions_alone ;;
  esac
}

file_apply() { "$change_function"; }

file_unverified() {
  case $1 in
    mode | uid | gid)
      refuse verify-failed "$path has mode $mode, owner $uid and group $gid, which is not what was set." \
        "check that its file system keeps permissions, and that this user may set these"
      ;;
  esac
  [ -z "$wanted" ] ||
    refuse verify-failed "$path does not have the content that was just written." "find out what else writes to it"
}

# intend_with FUNCTION INFINITIVE PAST: that function is to make the change.
intend_with() {
  change_function=$1
  need_scratch
  if [ -z "$claim" ]; then
    hash_text "$path"
    claim=file.$text_sha256
  fi
  intend "$2" "$3"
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

require_folder() {
  [ -d "$folder" ] || refuse parent-missing "The folder of $path does not exist." \
    "make it first, with ensure=directory"
}

compare_content() {
  require_folder
  [ -n "$wanted_sha256" ] || hash_wanted_content
  guard_secret_content
  if [ "$sha256" = "$wanted_sha256" ]; then
    compare_permissions_alone
    return
  fi

  need_scratch
  [ "$wanted" != "$ON_STDIN" ] || receive_content
  verb=create
  [ "$kind" != file ] || verb=replace
  [ "${links:-1}" = 1 ] || refuse wrong-file-type "$path has other hard links, which would keep the old content." \
    "remove it first to part it from them, or have a command copy the content over it"
  object=$path${differences:+ with $differences}
  if [ -z "$final_mode" ] && [ -n "$secret_content" ]; then
    final_mode=0600 object="$object, closed to other users as it holds a secret"
  fi
  require_may_change_entries "$verb $path"
  require_may_own "give the new $path its owner and mode" "$folder"
  [ -z "$source_url" ] || fetch_source
  require_room
  [ "$diff_of" = "$sha256:$mode" ] || make_diff_if_allowed
  diff_of=$sha256:$mode

  if [ -n "$want_validate" ] && dry_run; then object="$object; validate was not run"; fi
  if [ -n "$edit_kind" ]; then intend_edit "$object"; else intend_with replace_file "$verb $object" "${verb}d $object"; fi
  expect sha256 "$wanted_sha256"
  expect_permissions
}

compare_permissions_alone() {
  diff='' diff_of=none
  if [ -z "$differences" ]; then
    settled "$path is already as wanted"
    return
  fi
  require_may_set_permissions
  intend_with set_permissions_in_place "set $differences on $path" "set $differences on $path"
  expect_permissions
}

compare_new_folder() {
  topmost=$path
  while [ -n "${topmost%/*}" ] && [ ! -e "${topmost%/*}" ] && [ ! -L "${topmost%/*}" ]; do topmost=${topmost%/*}; done
  [ -d "${topmost%/*}/" ] || refuse wrong-file-type "Part of the way to $path is not a folder." \
    "remove that with ensure=absent, or correct path"
  require_writable_folder "${topmost%/*}/"
  require_may_own "set the permissions of $path" "${topmost%/*}/"
  object="the folder $path${differences:+ with $differences}"
  intend_with make_folder "create $object" "created $object"
  expect kind folder
  expect_permissions
}

make_folder() {
  attempt mkdir -p ${want_mode:+-m "$want_mode"} "$path"
  set -- $?
  [ ! -d "$topmost" ] || changed=true
  [ "$1" = 0 ] || io_failed "create the folder $path"
  { set_owner "$path" && set_mode "$path"; } || io_failed "set the permissions of $path"
}

compare_absence() {
  case $kind in
    missing) settled "$path is already absent"; return ;;
    file) object=$path ;;
    link) object="the link $path" ;;
    folder)
      object="the folder $path"
      attempt ls -A "$path" || io_failed "read $path"
      [ -z "$printed" ] || refuse folder-not-empty "The folder $path is not empty." \
        "remove what it holds first; this task never does"
      ;;
  esac
  require_may_change_entries "remove $path"
  if "$want_backup"; then require_room; fi
  intend_with remove_path "remove $object" "removed $object"
  expect kind missing
}
