# The task `user` for the driver: what an account is, and how that differs from the request.
#
# The variables uid, gid, group, home and shell are what is there, and empty if the account is not.
# Those that start with final_ are what it is to be.

load volley/accounts.sh volley/login.sh volley/scratch.sh
load user/request.sh user/home.sh user/keys.sh user/sshd.sh user/lockout.sh user/change.sh

uid='' home='' own_uid=$(id -u)

report_state() {
  field uid "${uid:-null}"
  field_text home "$home"
  listed_diff_report
}

user_observe() {
  observe_account
  [ "$want_ensure" = present ] || return 0
  require_sight
  choose_final_state
  missing_groups=
  each_line "$want_groups" observe_membership
  observe_password
  home_observe
  keys_state=right
  [ -z "$want_keys" ] || keys_observe
}

observe_account() {
  uid='' gid='' group='' home='' shell='' is_local=true
  account_find passwd "$name" || return 0
  name=$account_name uid=$account_id gid=$account_gid home=$account_home shell=$account_shell
  is_local=$account_is_local group=$gid
  if account_find group "$gid"; then group=$account_name; fi
}

# What only root can see is not taken to be missing, not even in a dry run.
require_sight() {
  [ "$own_uid" != 0 ] && [ -n "$uid" ] || return 0
  [ -n "$want_password" ] || { [ -n "$want_keys" ] && [ "$uid" != "$own_uid" ]; } || return 0
  load volley/checks.sh
  checks_reset
  check_failed privilege "only root can see the password or the keys of $name; add --run-as root"
  checks_enforce
}

choose_final_state() {
  final_uid=${want_uid:-$uid} final_gid=$gid final_group=${group:-$name}
  final_home=${want_home:-$home} final_shell=${want_shell:-$shell}
  if [ -n "$want_group" ]; then
    find_group group "$want_group"
    final_gid=$account_id final_group=$account_name
  fi
  [ -n "$uid" ] || choose_defaults
  # Whom the home's files belong to at present.
  owner_uid=${uid:-$final_uid}
}

choose_defaults() {
  accounts_expect_new_name "$name"
  if [ -z "$final_uid" ]; then
    accounts_choose_id UID "$want_system"
    final_uid=$accounts_new_id
  fi
  final_home=${final_home:-$(default_home)}
  if [ -z "$final_shell" ] && "$want_system" && [ -z "$want_keys" ]; then
    for final_shell in /usr/sbin/nologin /sbin/nologin /bin/false; do [ ! -x "$final_shell" ] || break; done
  fi
  final_shell=${final_shell:-$(useradd_default SHELL /bin/sh)}
}

default_home() {
  set -- "$(useradd_default HOME /home)"
  printf '%s\n' "${1%/}/$name"
}

# useradd_default NAME FALLBACK: prints the site's setting.
useradd_default() {
  cat /usr/etc/default/useradd /etc/default/useradd 2>/dev/null |
    awk -F= -v name="$1" -v value="$2" '$1 == name && $2 ~ /^\// { value = $2 } END { print value }'
}

# find_group PARAMETER NAME_OR_ID
find_group() {
  account_find group "$2" && return
  detail_text parameter "$1"
  fail unknown-account "There is no group '$2' on the target. Create it first, with the task group, or correct $1."
}

# observe_membership GROUP: adds it to missing_groups unless the account is, or is about to be, in it.
observe_membership() {
  [ "$1" != "$final_group" ] || return 0
  find_group groups "$1"
  [ "$account_id" != "$final_gid" ] && ! account_lists "$name" || return 0
  if ! "$account_is_local"; then
    # A directory need not list a group's members.
    case " $(id -G "$name" 2>/dev/null) " in *" $account_id "*) return 0 ;; esac
    accounts_refuse_directory "The group $1"
  fi
  case $NEWLINE$missing_groups in
    *"$NEWLINE$account_name$NEWLINE"*) ;;
    *) missing_groups=$missing_groups$account_name$NEWLINE ;;
  esac
}

# The hash stays in the shell, where no other process can see it.
observe_password() {
  password_hash=
  [ -z "$want_password$want_keys" ] || password_hash=$(NAME=$name awk -F: '
    $1 == ENVIRON["NAME"] { print $2; exit }' /etc/shadow /etc/passwd 2>/dev/null ||
    NAME=$name awk -F: '$1 == ENVIRON["NAME"] { print $2; exit }' /etc/passwd)
  password_state=right password_is_locked=false
  [ "${want_password:-$password_hash}" = "$password_hash" ] || password_state=wrong
  case $password_hash in '!'*) password_is_locked=true ;; esac
}

user_compare() {
  listed_diff_start "user $name"
  differences='' last_difference=''
  case $want_ensure:$uid in
    absent:) settled "the user $name is already absent" ;;
    absent:*) compare_removal ;;
    present:) compare_creation ;;
    *) compare_changes ;;
  esac
}

# note_difference WORD: adds it to the list in the task's sentence.
note_difference() {
  differences=${differences:+$differences, }$last_difference last_difference=$1
}

compare_creation() {
  if [ -z "$want_group" ] && account_find group "$name"; then
    # A group such as admin or docker would give the new account rights that nobody asked for.
    fail account-conflict "There is a group $name already, so the user $name cannot get one of its own. Give group=$name to put the user in it, or name another."
  fi
  compare_fields
  compare_rest
  intend "create the user $name" "created the user $name"
  expect_final_state
}

compare_changes() {
  compare_fields
  if [ -n "$last_difference" ] || [ "$password_state" = wrong ]; then
    "$is_local" || accounts_refuse_directory "The user $name"
    if login_is "$uid"; then lockout_guard_account; fi
  fi
  [ "$final_uid:$final_home" = "$uid:$home" ] || refuse_if_running "its uid and home cannot change"
  if [ "$final_uid" != "$uid" ]; then compare_new_uid; fi
  if [ "$final_home" != "$home" ]; then home_compare_move; fi
  compare_rest
  if [ -z "$last_difference" ]; then
    settled "the user $name is already as wanted"
    return
  fi
  differences=${differences:+$differences and }$last_difference
  intend "change the $differences of $name" "changed the $differences of $name"
  expect_final_state
}

compare_fields() {
  [ "$final_uid" = "$uid" ] || accounts_expect_free_id passwd uid "$final_uid"
  if [ "$final_shell" != "$shell" ] && { [ ! -f "$final_shell" ] || [ ! -x "$final_shell" ]; }; then
    fail shell-not-found "There is no program $final_shell on the target, so $name could not log in. Install it first, or correct shell."
  fi
  compare_field uid "$uid" "$final_uid"
  if [ -z "$uid" ] || [ "$final_gid" != "$gid" ]; then compare_field group "$group" "$final_group"; fi
  compare_field home "$home" "$final_home"
  compare_field shell "$shell" "$final_shell"
}

# compare_field WORD OLD NEW
compare_field() {
  [ "$2" != "$3" ] || return 0
  listed_diff_change "$@"
  note_difference "$1"
}

# usermod hands over the files in the home and the mailbox, and no others.
compare_new_uid() {
  [ "$uid" != 0 ] || fail lockout-refused "$name has the uid 0, which this task does not take away. Leave uid out."
  set -- "/var/mail/$name" "/var/spool/mail/$name"
  if [ "$final_home" = "$home" ] && [ "$(stat -c %u "$home" 2>/dev/null)" = "$uid" ]; then
    set -- "$@" "$(cd -P "$home" 2>/dev/null && pwd -P)"
  fi
  accounts_refuse_if_files_remain -user "$uid" "the user $name" "$@"
}

compare_rest() {
  home_compare
  if "$home_is_due" && [ "$final_home" = "$home" ]; then note_difference home; fi
  if [ -n "$missing_groups" ]; then
    each_line "$missing_groups" listed_diff_change 'member of' ''
    note_difference groups
  fi
  if [ "$password_state" = wrong ]; then
    if [ "$want_password" = '*' ]; then listed_diff_add '+no password'; else listed_diff_add '+a new password'; fi
    note_difference password
  fi
  [ -z "$want_keys" ] || keys_compare
}

expect_final_state() {
  expect uid "$final_uid"
  [ -z "$final_gid" ] || expect gid "$final_gid"
  expect home "$final_home"
  expect shell "$final_shell"
  expect missing_groups ''
  expect password_state right
  expect keys_state right
}

compare_removal() {
  "$is_local" || accounts_refuse_directory "The user $name"
  if login_is "$uid"; then lockout_refuse "removing that account"; fi
  [ "$uid" != 0 ] || fail lockout-refused "$name has the uid 0, and this task removes no such account. Correct name."
  refuse_if_running "it cannot be removed"
  if [ "$accounts_suite" = busybox ] && account_find group "$name"; then
    case $account_members in
      '' | "$name") ;;
      *) fail account-in-use "BusyBox would also remove the group $name, which has the members $account_members. Take the others out of it first." ;;
    esac
  fi
  listed_diff_change uid "$uid" ''
  listed_diff_change group "$group" ''
  listed_diff_change home "$home" ''
  listed_diff_change shell "$shell" ''
  set --
  [ ! -d "$home" ] || set -- "; its home $home stays"
  intend "remove the user $name$*" "removed the user $name$*"
  expect uid ''
  expect home ''
}

# refuse_if_running CONSEQUENCE: a process with another root folder is in a container, where the id
# stands for someone else.
refuse_if_running() {
  for process_status in $(set +f; grep -lsE "^Uid:(.*[[:space:]])?${uid}[[:space:]]" /proc/[0-9]*/status); do
    process=${process_status%/status}
    process_root=$(stat -L -c %d:%i "$process/root" 2>/dev/null) || [ "$own_uid" != 0 ] || continue
    [ -z "$process_root" ] || [ "$process_root" = "$(stat -L -c %d:%i /)" ] || continue
    { read -r process_name <"$process/comm"; } 2>/dev/null || continue
    fail account-in-use "$name is running $process_name (pid ${process##*/}), so $1. Stop its processes first."
  done
}
