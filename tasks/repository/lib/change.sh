# The driver's functions for a change of repository: a rehearsal, the change, and undoing it.
#
# The rehearsal keeps a bad repository from ever reaching the manager, so that not even a task which
# is killed leaves one behind. The manager's own refresh then has the last word.

change_is_unconfirmed=false

trap 'trap "" HUP INT TERM PIPE; change_undo; task_exit' EXIT

repository_check() {
  check_privilege
  if is_root && [ -d "${definition_path%/*}" ] && [ ! -w "${definition_path%/*}" ]; then
    check_failed disk "${definition_path%/*} cannot be written; mount it for writing, or see lsattr"
  fi
}

repository_is_locked() { lock_held "$manager"; }

repository_prepare() {
  checks_enforce
  [ "$want_ensure" = present ] || return 0
  [ -z "$username" ] || warn_if_password_is_exposed "$url"
  index_is_signed=true
  change_rehearse && return
  provider_met_lock && return 1
  # Many rpm repositories sign their packages alone. One that has signed its index may not stop.
  if [ "$manager" != apt ] && format_met_unsigned_index && ! { has_line "$old_definition" repo_gpgcheck=1 && defines_same_url; }; then
    index_is_signed=false
    if change_rehearse; then
      warn "The index of $url is not signed, so the key is first put to the test when a package is installed."
      return 0
    fi
    provider_met_lock && return 1
  fi
  manager_fail repository-failed "$manager could not read the repository $url with this key, so nothing was changed. Check url and key against the cause below."
}

# A tool that drops its privileges must be able to read the key in $rehearsal.
change_rehearse() {
  write_wanted_definition
  rehearsal=$scratch_root/rehearsal
  rm -rf "$rehearsal" "$scratch/rehearsal"
  mkdir "$rehearsal" "$scratch/rehearsal" || scratch_failed
  format_rehearse
}

repository_apply() {
  change_keep_old_files
  change_done='' change_is_unconfirmed=true changed=true
  if [ "$want_ensure" = absent ]; then
    change_remove
  else
    change_install || return 1
  fi
  change_is_unconfirmed=false
}

change_keep_old_files() {
  for role in $ROLES; do
    find_role "$role"
    rm -f "$scratch/old/$role"
    [ ! -f "$role_path" ] || cp -p "$role_path" "$scratch/old/$role" || scratch_failed
  done
}

change_remove() {
  change_put definition
  format_forget
  [ -z "$imported_path" ] || rpm_keys_withdraw || change_failed "Could not take the keys of $name out of rpm: $rpm_complaint"
  for role in login username imported key; do change_put "$role"; done
}

# Returns 1, with all undone, if the refresh has met another process's lock.
change_install() {
  # rpm keeps the copy of a key that it has, and dnf its own, even if the new one is valid for longer.
  if has_word "$wrong_parts" key; then
    format_forget
    [ -z "$imported_path" ] || rpm_keys_withdraw || change_failed "Could not take the old keys of $name out of rpm: $rpm_complaint"
  fi
  for role in key imported username login; do change_put "$role"; done
  if change_touches_rpm; then rpm_keys_import || change_failed "Could not import the keys of $name into rpm: $rpm_complaint"; fi
  change_put definition
  format_refresh && return
  change_undo
  ! "$changed" && provider_met_lock && return 1
  manager_fail repository-failed "$manager could not refresh the repository $url, $change_aftermath. Check url and key against the cause below."
}

change_touches_rpm() {
  case ${imported_path:+$wrong_parts} in *key* | *trust*) ;; *) return 1 ;; esac
}

# change_put ROLE
change_put() {
  has_word "$wrong_parts" "$1" || return 0
  find_role "$1"
  # It is noted first, so that no signal can come between the change and knowing of it.
  change_done_before=$change_done change_done="$change_done $1"
  if [ -e "$role_wanted" ]; then
    write_manager_file "$role_path" "$role_mode" <"$role_wanted"
  else
    rm -f "$role_path" 2>/dev/null
  fi && return
  change_done=$change_done_before
  change_failed "Could not change $role_path"
}

# change_failed PROBLEM
change_failed() {
  change_undo
  fail file-failed "$1, $change_aftermath. Check that the disk has room and is not read-only."
}

# Puts back what was there before a change that is not confirmed. It also runs when the task is stopped.
change_undo() {
  "$change_is_unconfirmed" || return 0
  change_is_unconfirmed=false change_is_undone=true
  if change_touches_rpm; then rpm_keys_withdraw || change_is_undone=false; fi
  for role in $ROLES; do
    find_role "$role"
    has_word "$change_done" "$role" || continue
    if [ -f "$scratch/old/$role" ]; then
      change_old_mode=$(stat -c %a "$scratch/old/$role")
      write_manager_file "$role_path" "$change_old_mode" <"$scratch/old/$role"
    else
      rm -f "$role_path" 2>/dev/null
      [ ! -e "$role_path" ]
    fi || change_is_undone=false
  done
  if change_touches_rpm && [ -f "$key_path" ]; then rpm_keys_import || change_is_undone=false; fi
  if has_word "$wrong_parts" key; then format_forget; fi
  if "$change_is_undone"; then
    changed=false change_aftermath="so all was put back as it was"
  else
    change_aftermath="and not all could be put back, so look at $definition_path"
  fi
}

repository_unverified() {
  fail verify-failed "The files of the repository $name are not as they were just written:${wrong_parts:- key}. Find out what else changes them."
}
