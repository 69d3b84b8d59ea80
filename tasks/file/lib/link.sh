# ensure=link: points a symbolic link at a path, with no moment in which there is none.

# The kernel follows no more than this, either.
LINK_MOST_HOPS=40

observe_link() {
  link_text='' link_is_right=false
  [ "$kind" != link ] || link_text=$(readlink "$path")
  [ "$link_text" != "$link_to" ] || link_is_right=true
  "${applied-false}" || link_old_to=$link_text
}

compare_link() {
  [ "$kind" != folder ] || refuse wrong-file-type "$path is a folder, not a link." "move it away first, or correct path"
  [ "$kind" != file ] || "$want_backup" ||
    refuse wrong-file-type "$path is a file, not a link." "give backup=true to replace it and keep a copy, or correct path"
  require_folder
  if "$link_is_right" && [ -z "$differences" ]; then
    ! link_leads_nowhere || warn "$path leads to $link_to, which does not exist."
    settled "$path already leads to $link_to"
    return
  fi
  load file/change.sh
  ! link_leads_to_itself || invalid to "leads back to $path itself"
  ! link_leads_nowhere ||
    refuse link-target-missing "$link_to does not exist, so $path was not pointed at it." \
      "make it first, or correct to; a relative path starts at the link's folder"

  final_mode=
  # Who owns a link seldom matters, so a user who cannot keep its owner may still flip it.
  is_privileged || final_uid=$want_uid final_gid=$want_gid
  require_may_change_entries "replace $path"
  require_may_own "give the new $path its owner" "$folder"
  object="$path at $link_to${differences:+ with $differences}"
  "$link_is_right" || object=$object${link_old_to:+, in place of $link_old_to}
  if [ -n "$want_validate" ] && dry_run; then object="$object; validate was not run"; fi
  intend_with replace_link "point $object" "pointed $object"
  expect link_is_right true
  expect_permissions
}

# Sets $link_end to the path that the link stands for.
find_link_end() {
  case $link_to in /*) link_end=$link_to ;; *) link_end=$folder$link_to ;; esac
}

# What this user may not see is not taken to be missing.
link_leads_nowhere() {
  find_link_end
  [ ! -e "$link_end" ] || return 1
  attempt ls -ldL "$link_end"
  case $printed in *': Permission denied') return 1 ;; esac
}

# Such a target exists for as long as the old link does, and is a loop from then on.
link_leads_to_itself() {
  find_link_end
  find_real_folder "$folder"
  link_real='' link_rest=$link_end/ link_hops=0
  while [ -n "$link_rest" ] && [ "$link_hops" -lt "$LINK_MOST_HOPS" ]; do
    link_part=${link_rest%%/*} link_rest=${link_rest#*/}
    case $link_part in
      '' | .) continue ;;
      ..) link_real=${link_real%/*}; continue ;;
    esac
    [ "$link_real/$link_part" != "$real_folder/${path##*/}" ] || return 0
    if [ -L "$link_real/$link_part" ]; then
      link_rest=$(readlink "$link_real/$link_part")/$link_rest link_hops=$((link_hops + 1))
      case $link_rest in /*) link_real= ;; esac
    else
      link_real=$link_real/$link_part
    fi
  done
  return 1
}

# Given the old link's own path, mv would put the new one into the folder behind it. So the new link
# has the same name, and mv is given the folder, which needs no option that only some systems have.
replace_link() {
  open_stage
  draft=$stage/link/${path##*/}
  { attempt mkdir "$stage/link" && attempt ln -s -- "$link_to" "$draft"; } || io_failed "write $path"
  set_owner "$draft" || io_failed "give the new $path its owner"
  [ -z "$want_validate" ] || run_validator
  back_up
  committing=true
  attempt mv -f "$draft" "$folder"
  finish_replacement $?
}
