# The task `file` once something differs: refuses what cannot be done, and tells the driver the rest.

load volley/deadline.sh file/permissions.sh file/obstacles.sh file/diff.sh file/replace.sh

trap 'trap "" HUP INT TERM PIPE; discard_drafts; task_exit' EXIT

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

# Some file systems accept a mode or an owner, and ignore it.
expect_permissions() {
  [ -z "$final_mode" ] || expect mode "$final_mode"
  [ -z "$final_uid" ] || expect uid "$final_uid"
  [ -z "$final_gid" ] || expect gid "$final_gid"
}

intend_content() {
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

intend_permissions() {
  require_may_set_permissions
  intend_with set_permissions_in_place "set $differences on $path" "set $differences on $path"
  expect_permissions
}

intend_new_folder() {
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

intend_removal() {
  case $kind in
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
