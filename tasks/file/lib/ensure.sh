# Compares what is at a path with the request, and acts on the difference. Sets $outcome.

load volley/parameters.sh volley/scratch.sh volley/deadline.sh file/request.sh file/target.sh file/diff.sh
load file/secrecy.sh file/validate.sh file/replace.sh

sha256='' backup_path='' diff=''

report_state() {
  "$changed" || diff=
  field_text sha256 "$sha256"
  field_text backup_path "$backup_path"
  field_text diff "$diff"
}

report_abort() { report_state; }

trap 'trap "" HUP INT TERM PIPE; discard_drafts; task_exit' EXIT

file_ensure() {
  read_input
  read_request
  look
  [ "$kind" != special ] || wrong_type
  # Whoever may write in the folder could have put a link there, to turn the change on another file.
  [ "$kind" != link ] || [ "$want_ensure" = absent ] || wrong_type
  case $want_ensure in
    absent) ensure_absent ;;
    directory) ensure_directory ;;
    *) if [ -n "$wanted" ]; then ensure_content; else ensure_permissions; fi ;;
  esac
}

# rehearsed SENTENCE: in a dry run, answers with the sentence. Otherwise false.
rehearsed() {
  dry_run || return
  changed=true
  outcome="would $1"
}

ensure_content() {
  [ "$kind" != folder ] || wrong_type
  [ -d "$folder" ] || refuse parent-missing "The folder of $path does not exist." \
    "make it first, with ensure=directory"
  hash_of "$wanted" "$want_source"
  wanted_sha256=$hash
  if [ "$kind" = file ]; then
    hash_of "$path"
    sha256=$hash
    guard_secret_content
    if [ "$sha256" = "$wanted_sha256" ]; then
      settle_permissions
      return
    fi
  fi

  compare_permissions
  permissions=${differences:+ with $differences}
  if [ -z "$want_mode$mode" ] && [ -n "$secret_content" ]; then
    final_mode=0600
    permissions="$permissions, closed to other users as it holds a secret"
  elif [ -z "$want_mode$mode" ]; then
    choose_new_mode
  fi
  make_diff_if_allowed
  verb=create
  if [ "$kind" = file ]; then
    verb=replace
    [ "$links" = 1 ] || refuse wrong-file-type "$path has other hard links, which would keep the old content." \
      "remove it first to part it from them, or have a command copy the content over it"
  fi
  if rehearsed "$verb $path$permissions${want_validate:+; validate was not run}"; then
    sha256=$wanted_sha256
    warn_unless_writable
    return
  fi
  outcome="${verb}d $path$permissions"
  replace_file
}

ensure_permissions() {
  [ "$kind" != missing ] || refuse file-not-found "$path does not exist, so it has no permissions to set." \
    "give content, source or ensure=directory to make it"
  if [ "$kind" = file ] && [ -r "$path" ]; then
    hash_of "$path"
    sha256=$hash
  fi
  settle_permissions
}

settle_permissions() {
  compare_permissions
  outcome="$path is already as wanted"
  [ -n "$differences" ] || return 0
  rehearsed "set $differences on $path" && return
  outcome="set $differences on $path"
  settle_before=$mode:$uid:$gid
  set_permissions "$path"
  settle_status=$?
  look
  [ "$mode:$uid:$gid" = "$settle_before" ] || changed=true
  [ "$settle_status" = 0 ] || io_failed "set the permissions of $path"
  verify_permissions
}

ensure_directory() {
  case $kind in
    file) wrong_type ;;
    folder) settle_permissions; return ;;
  esac
  topmost=$path
  while [ -n "${topmost%/*}" ] && [ ! -e "${topmost%/*}" ]; do topmost=${topmost%/*}; done
  [ -d "${topmost%/*}/" ] || refuse wrong-file-type "Part of the way to $path is not a folder." \
    "remove that with ensure=absent, or correct path"
  compare_permissions
  if rehearsed "create the folder $path${differences:+ with $differences}"; then
    folder=${topmost%/*}/
    warn_unless_writable
    return
  fi
  outcome="created the folder $path${differences:+ with $differences}"
  attempt mkdir -p ${want_mode:+-m "$want_mode"} "$path"
  directory_status=$?
  [ ! -d "$topmost" ] || changed=true
  [ "$directory_status" = 0 ] || io_failed "create the folder $path"
  look
  compare_permissions
  [ -z "$differences" ] || set_permissions "$path" || io_failed "set the permissions of $path"
  look
  verify_permissions
}

ensure_absent() {
  outcome="$path is already absent"
  case $kind in
    missing) return ;;
    file) removed=$path ;;
    link) removed="the link $path" ;;
    folder)
      removed="the folder $path"
      attempt ls -A "$path" || io_failed "read $path"
      [ -z "$printed" ] || refuse folder-not-empty "The folder $path is not empty." \
        "remove what it holds first; this task never does"
      ;;
  esac
  if rehearsed "remove $removed"; then
    warn_unless_writable
    return
  fi
  outcome="removed $removed"
  remove_path
}
