#!/bin/sh
# The task `group`: makes a group, gives it an id, or removes it.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/accounts.sh volley/login.sh

name=${PT_name?}
want_ensure=${PT_ensure?}
want_gid=${PT_gid-}
want_system=${PT_system?}

gid=''

report_state() {
  field gid "${gid:-null}"
  listed_diff_report
}

group_observe() {
  gid=''
  account_find group "$name" || return 0
  gid=$account_id members=$account_members is_local=$account_is_local
}

group_compare() {
  listed_diff_start "group $name"
  case $want_ensure:$gid in
    absent:) settled "the group $name is already absent" ;;
    absent:*) compare_removal ;;
    present:) compare_creation ;;
    present:"${want_gid:-$gid}") settled "the group $name is already as wanted" ;;
    *) compare_new_id ;;
  esac
}

compare_creation() {
  accounts_expect_new_name "$name"
  if [ -n "$want_gid" ]; then
    accounts_expect_free_id group gid "$want_gid"
  else
    accounts_choose_id GID "$want_system"
  fi
  new_gid=${want_gid:-$accounts_new_id}
  if [ "$accounts_suite" = shadow ]; then tool=groupadd; else tool=addgroup; fi
  listed_diff_change gid '' "$new_gid"
  intend "create the group $name" "created the group $name"
  expect gid "$new_gid"
}

compare_new_id() {
  "$is_local" || accounts_refuse_directory "The group $name"
  accounts_expect_free_id group gid "$want_gid"
  refuse_if_login_is_member "changing its gid"
  accounts_refuse_if_files_remain -group "$gid" "the group $name"
  new_gid=$want_gid tool=groupmod
  listed_diff_change gid "$gid" "$new_gid"
  intend "change the gid of $name" "changed the gid of $name"
  expect gid "$new_gid"
}

compare_removal() {
  "$is_local" || accounts_refuse_directory "The group $name"
  primary_user=$(awk -F: -v gid="$gid" '$4 == gid { print $1; exit }' /etc/passwd)
  [ -z "$primary_user" ] ||
    fail account-in-use "$name is the primary group of $primary_user. Remove that user first, or give it another group."
  refuse_if_login_is_member "removing it"
  if [ "$accounts_suite" = shadow ]; then tool=groupdel; else tool=delgroup; fi
  listed_diff_change gid "$gid" ''
  listed_diff_change members "$members" ''
  intend "remove the group $name" "removed the group $name"
  expect gid ''
}

# refuse_if_login_is_member DOING: sudo and sshd may let the login in because of this group.
refuse_if_login_is_member() {
  login_find
  account_find passwd "$login_uid" || return 0
  case ",$members,:$account_gid" in
    *",$account_name,"* | *":$gid")
      fail lockout-refused "This run is logged in as $account_name, who is in the group $name, so $1 could lock that user out. Log in as another user."
      ;;
  esac
}

group_check() { accounts_check "$tool"; }

group_apply() {
  if [ "$want_ensure" = absent ]; then accounts_run "$tool" "$name"; else accounts_run "$tool" -g "$new_gid" "$name"; fi
}

case $name in *[!0-9]*) ;; *) invalid name "cannot be a number" ;; esac
if [ "$want_ensure" = absent ] && [ "$want_gid:$want_system" != :false ]; then
  warn "The parameters gid and system have no effect with ensure=absent."
fi
converge group "$ACCOUNTS_CLAIM_SECONDS"
succeed "$outcome"
