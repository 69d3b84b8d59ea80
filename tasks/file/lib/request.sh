# Checks a request before anything is looked at.

# $wanted has this value while the parameter `content` is still unread on the standard input. That
# is written to a temporary file only if the target file differs from it.
ON_STDIN=-

# Makes the task's temporary folder on first use, so that an unchanged file needs none.
need_scratch() { [ -n "$scratch_root" ] || scratch_open; }

# Puts the content in the file $wanted.
receive_content() {
  wanted=$scratch/content
  # fold keeps awk's records short, and so the time linear. Not every awk notices a full disk; cat does.
  input_verdict=$({
    { fold -b -w 1024 | awk -f "$PT__installdir/file/tasks/lib/content.awk"; echo $? >&3; } |
      cat >"$wanted" || echo unwritten >&3
  } 3>&1 2>/dev/null)
  case $input_verdict in
    0)
      hash_of "$wanted"
      [ "$file_sha256" = "$wanted_sha256" ] || invalid content "did not arrive whole on the standard input"
      ;;
    11) invalid content "cannot hold a NUL character; upload the file, and give it as source" ;;
    10 | 12) invalid content "did not arrive whole on the standard input" ;;
    *) refuse tmpdir-failed "Could not write the content to $scratch_parent." "make room there, or set TMPDIR" ;;
  esac
}

# Leaves $wanted as the file that holds the wanted bytes, if any are, and sets want_uid and want_gid.
read_request() {
  wanted=${wanted_sha256:+$ON_STDIN}
  [ -n "$wanted" ] || exec </dev/null
  expect_path path "$path"
  check_source_request
  [ "${#want_mode}" != 3 ] || want_mode=0$want_mode
  check_combination
  if [ -n "$source_url" ]; then
    need_scratch
    wanted=$scratch/download want_source=''
  fi
  [ -z "$want_validate" ] || prepare_validator
  if [ -n "$want_source" ] && { [ ! -f "$wanted" ] || [ ! -r "$wanted" ]; }; then
    refuse source-invalid "$wanted is not a readable file on the target." "upload it first, or give content"
  fi
  find_accounts
}

check_combination() {
  if [ -n "$want_source" ]; then
    [ -z "$wanted" ] || invalid source "cannot be given with content"
    wanted=$want_source
  fi
  [ -z "$wanted" ] || [ -z "$want_ensure" ] || invalid ensure "cannot be given with content or source"
  check_link_request
  if is_edit; then check_edit_request; else refuse_edit_parameters; fi
  if [ -n "$wanted" ]; then
    case $path in */) invalid path "must name a file, and so cannot end in a slash" ;; esac
  elif [ -z "$link_to" ]; then
    [ -z "$want_validate" ] || invalid validate "needs content, source, line, block or to"
    [ -n "$want_ensure$want_mode$want_owner$want_group" ] ||
      invalid path "needs content, source, line, block, ensure, mode, owner or group to go with it"
  fi
  if [ "$want_ensure" = absent ] && [ -n "$want_mode$want_owner$want_group" ]; then
    invalid ensure "cannot be absent with mode, owner or group"
  fi
  [ "$want_backup:$wanted:${want_ensure%directory}" != true:: ] ||
    warn "The parameter backup has no effect unless a file is written or removed."
  [ "$show_diff:$wanted$link_to" != true: ] || warn "The parameter show_diff has no effect unless a file is written."
  # With a slash at its end, a link's name stands for the folder behind it.
  while case $path in ?*/) ;; *) false ;; esac; do path=${path%/}; done
}

check_link_request() {
  if [ "$want_ensure" != link ]; then
    [ -z "$link_to" ] || invalid to "needs ensure=link"
    return
  fi
  [ -n "$link_to" ] || invalid to "is needed with ensure=link"
  [ -z "$want_mode" ] || invalid mode "cannot be given with ensure=link, as a link has no permissions of its own"
}

is_edit() { [ -n "$edit_has_line$edit_match$edit_has_block$edit_marker" ]; }

refuse_edit_parameters() {
  [ -z "$edit_after" ] || invalid after "needs line or block"
  [ -z "$edit_before" ] || invalid before "needs line or block"
  [ "$edit_creates" != true ] || invalid create "needs line or block"
}

find_accounts() {
  find_account owner user "$want_owner"
  want_uid=$account
  find_account group group "$want_group"
  want_gid=$account
}

# find_account PARAMETER KIND NAME: sets $account to the id. A number is its own id.
find_account() {
  account=$3
  case $3 in
    '') return ;;
    -* | *[:[:cntrl:]]*) invalid "$1" "must be a name or a number" ;;
    *[!0-9]*) ;;
    *) expect_count "$1" "$3"; return ;;
  esac
  if is_first_account "$2" "$3"; then
    account=0
  elif [ "$2" = user ]; then
    account=$(id -u "$3" 2>/dev/null)
  elif have getent; then
    account=$(getent group "$3")
    account=${account#*:*:}
    account=${account%%:*}
  elif have dscacheutil; then
    account=$(dscacheutil -q group -a name "$3" | awk '$1 == "gid:" { print $2; exit }')
  else
    account=$(NAME=$3 awk -F: '$1 == ENVIRON["NAME"] { print $3; exit }' /etc/group)
  fi
  [ -z "$account" ] || return 0
  detail_text parameter "$1"
  refuse unknown-account "There is no $2 '$3' on the target." "create the $2 first, or correct $1"
}

# is_first_account KIND NAME: whether the system's own list starts with that name and the id 0, as
# it does with root. This starts no process.
is_first_account() {
  account_list=/etc/group
  [ "$1" != user ] || account_list=/etc/passwd
  IFS=: read -r account_first_name _ account_first_id _ <"$account_list" &&
    [ "$account_first_name:$account_first_id" = "$2:0" ]
} 2>/dev/null
