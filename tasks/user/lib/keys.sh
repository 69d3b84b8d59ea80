# The account's authorized_keys: what it holds, what it should hold, and replacing it.
#
# Root never opens anything below a home that is in use. keys_worker.sh does, as the account.

KEYS_MAX_BYTES=1048576
KEYS_SECONDS=30

# Sets keys_state to `right` or `wrong`, and keys_changes to what merge_keys.awk prints. Leaves the
# wanted content in $scratch/merged.
keys_observe() {
  keys_file=$final_home/.ssh/authorized_keys
  echo - - - - >"$scratch/read"
  if [ "$home_state" = folder ]; then
    keys_run_worker read >"$scratch/read" || keys_refuse "$keys_complaint"
  fi
  read -r keys_folder_uid keys_folder_mode keys_file_uid keys_file_mode <"$scratch/read"
  keys_changes=$(tail -n +2 "$scratch/read" | keys_merge "$scratch/merged") ||
    fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
  keys_state=wrong
  [ -z "$keys_changes" ] || return 0
  case $keys_folder_uid:$keys_folder_mode:$keys_file_uid:$keys_file_mode in
    *:-:- | "$owner_uid":*700:"$owner_uid":600) keys_state=right ;;
    # An administrator may keep the keys out of the account's own hands, and sshd accepts that.
    0:7[015][015]:0:[46][04]4) keys_state=right ;;
  esac
}

# keys_merge OUTPUT
keys_merge() {
  OUTPUT=$1 WANTED=$keys_wanted awk -v exclusive="$want_exclusive" \
    -f "$PT__installdir/user/tasks/lib/key_line.awk" -f "$PT__installdir/user/tasks/lib/merge_keys.awk" 2>/dev/null
}

# keys_run_worker ACTION [FILE]: a failure leaves its reason in keys_complaint. The account can look
# into its own processes, so the worker gets nothing of the task's variables, descriptors or terminal.
keys_run_worker() {
  keys_action=$1 keys_other_file=${2-} keys_input=/dev/null
  [ "$keys_action" != write ] || keys_input=$scratch/merged
  keys_script=$(cat "$PT__installdir/user/tasks/lib/keys_worker.sh")
  if [ -z "$uid" ] || [ "$uid" = "$own_uid" ]; then
    # A home that is there before its account is root's, or has an id that nobody has yet.
    set -- /bin/sh -c "$keys_script"
  elif setpriv --help 2>&1 | grep -q -e --reuid; then
    set -- setpriv --reuid "$uid" --regid "$gid" --groups "$(id -G "$name" | tr ' ' ,)" /bin/sh -c "$keys_script"
  elif have su; then
    set -- su -s /bin/sh -c "$keys_script" "$name"
  else
    keys_refuse "the target has neither setpriv nor su, to act as the account"
  fi
  if have setsid; then set -- setsid "$@"; fi
  within "$KEYS_SECONDS" env -i PATH="$PATH" LC_ALL=C KEYS_ACTION="$keys_action" KEYS_HOME="$final_home" \
    KEYS_FILE="$keys_other_file" KEYS_MAX_BYTES="$KEYS_MAX_BYTES" "$@" \
    2>"$scratch/complaint" 3<"$keys_input" 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- && return
  keys_complaint=$(head -n 1 "$scratch/complaint" | cut -c 1-300)
  keys_complaint=${keys_complaint:-it took more than $KEYS_SECONDS s, or was stopped}
  return 1
}

# keys_refuse REASON
keys_refuse() {
  fail home-unusable "The keys of $name cannot be managed: $1. Put that right on the target first."
}

keys_compare() {
  sshd_check_account
  [ "$keys_state" = wrong ] || return 0
  case $keys_folder_uid in
    "$owner_uid") ;;
    -) keys_compare_new_folder ;;
    *) keys_refuse "$final_home/.ssh belongs to the uid $keys_folder_uid, and not to $name" ;;
  esac
  if [ -n "$uid" ] && login_is "$uid"; then lockout_guard_keys; fi
  listed_diff_add "$(printf '%s\n' "$keys_changes" | grep '^[-+]')"
  if [ "$keys_file_uid" != - ]; then
    listed_diff_change 'mode of .ssh' "$keys_folder_mode" 700
    listed_diff_change 'owner of the file' "$keys_file_uid" "$owner_uid"
    listed_diff_change 'mode of the file' "$keys_file_mode" 600
  fi
  note_difference keys
}

# In a home that is root's, only root can make the folder.
keys_compare_new_folder() {
  [ "$home_state" = folder ] && [ "$home_uid" != "$owner_uid" ] || return 0
  home_is_roots_alone || keys_refuse "$final_home does not belong to $name"
  # The system's accounts have homes such as / and /usr/sbin, which several of them share.
  [ -z "$(HOME=$final_home NAME=$name awk -F: '$6 == ENVIRON["HOME"] && $1 != ENVIRON["NAME"]' /etc/passwd)" ] ||
    keys_refuse "$final_home is the home of another account too"
}

keys_apply() {
  changed_before_keys=$changed changed=true
  if [ "$keys_folder_uid" = - ] && [ "$home_uid" != "$uid" ] && home_is_roots_alone; then
    keys_complaint=$({ mkdir -m 700 "$final_home/.ssh" && chown -h "$uid:$gid" "$final_home/.ssh"; } 2>&1) ||
      keys_failed
  fi
  keys_run_worker write >/dev/null || keys_failed
}

keys_failed() {
  keys_before="$keys_folder_uid $keys_folder_mode" keys_reason=$keys_complaint
  keys_observe
  [ "$keys_folder_uid $keys_folder_mode" != "$keys_before" ] || changed=$changed_before_keys
  fail file-failed "Could not write $keys_file, so the keys are as they were: $keys_reason. Fix that, and run the task again."
}
