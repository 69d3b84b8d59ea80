# Makes the changes that ensure.sh has found due, with shadow-utils or with BusyBox.
#
# Each step leaves a state that another run can go on from. The keys come last, so that nobody logs
# in to an account that is half made.

user_check() {
  set --
  case $want_ensure:$uid:$accounts_suite in
    absent:*:shadow) set -- userdel ;;
    absent:*) set -- deluser delgroup ;;
    present::shadow) set -- useradd ;;
    present::*) set -- adduser addgroup chpasswd ;;
    *) [ "$final_uid:$final_gid:$final_home:$final_shell" = "$uid:$gid:$home:$shell" ] || set -- usermod ;;
  esac
  if [ "$want_ensure" = present ]; then
    [ "$password_state" = right ] || set -- "$@" chpasswd
    case ${missing_groups:+due}:$accounts_suite in
      due:shadow) set -- "$@" gpasswd ;;
      due:*) set -- "$@" addgroup ;;
    esac
  fi
  # An account may change its own keys.
  if [ $# = 0 ] && [ "$uid" = "$own_uid" ] && ! "$home_is_due"; then return 0; fi
  accounts_check "$@"
}

user_apply() {
  if [ "$want_ensure" = absent ]; then
    change_remove
    return 0
  fi
  if [ -z "$uid" ]; then change_create; else change_fields; fi
  observe_account
  [ "$uid" = "$final_uid" ] || user_unverified uid
  if "$home_is_due"; then home_make; fi
  each_line "$missing_groups" change_join
  if [ "$password_state" = wrong ]; then change_password "$want_password"; fi
  # The new home may have brought keys from /etc/skel.
  user_observe
  if [ "$keys_state" = wrong ]; then keys_apply; fi
  return 0
}

# Both suites would lock the new account, and an sshd without PAM then refuses its keys too. An asterisk
# matches no password either, but is no lock.
change_create() {
  if [ "$accounts_suite" = shadow ]; then
    set -- -M -p '*' -u "$final_uid" -d "$final_home" -s "$final_shell"
    if "$want_system"; then set -- "$@" -r; fi
    if [ -n "$final_gid" ]; then set -- "$@" -N -g "$final_gid"; else set -- "$@" -U; fi
    accounts_run useradd "$@" "$name"
    return
  fi
  # adduser would make a home that exists the account's own, whoever's it is.
  set -- -D -H -g '' -u "$final_uid" -h "$final_home" -s "$final_shell"
  if [ -z "$final_gid" ] && account_find group "$final_uid"; then
    # The group that adduser makes must have the user's id.
    accounts_choose_id GID "$want_system"
    accounts_run addgroup -g "$accounts_new_id" "$name"
    final_gid=$accounts_new_id
  fi
  accounts_run adduser "$@" ${final_gid:+-G "$final_group"} "$name"
  [ -n "$want_password" ] || change_password '*'
}

change_fields() {
  set --
  [ "$final_uid" = "$uid" ] || set -- "$@" -u "$final_uid"
  [ "$final_gid" = "$gid" ] || set -- "$@" -g "$final_gid"
  [ "$final_home" = "$home" ] || set -- "$@" -d "$final_home"
  [ "$final_shell" = "$shell" ] || set -- "$@" -s "$final_shell"
  [ $# = 0 ] || accounts_run usermod "$@" "$name"
}

# change_join GROUP: unlike usermod, gpasswd also takes a user who comes from a directory.
change_join() {
  if [ "$accounts_suite" = shadow ]; then accounts_run gpasswd -a "$name" "$1"; else accounts_run addgroup "$name" "$1"; fi
}

# change_password HASH: it reaches chpasswd through the shell's own printf and a pipe, and stays out of
# the message, since chpasswd may quote its input.
change_password() {
  change_had_changed=$changed changed=true
  change_said=$(printf '%s:%s\n' "$name" "$1" | {
    within "$ACCOUNTS_TOOL_SECONDS" sh -c 'exec chpasswd -e <&3'
  } 3<&0 2>&1) && return
  changed=$change_had_changed
  case $change_said in *"$1"*) change_said= ;; esac
  change_said=${change_said%%"$NEWLINE"*}
  fail account-failed "Could not set the password of $name: ${change_said:-chpasswd failed}. Fix that, and run the task again."
}

# An old BusyBox leaves the name in its groups, where a later account of that name would find it.
change_remove() {
  if [ "$accounts_suite" = shadow ]; then
    accounts_run userdel "$name"
    return
  fi
  each_line "$(NAME=$name awk -F: 'index("," $4 ",", "," ENVIRON["NAME"] ",") { print $1 }' /etc/group)" \
    accounts_run delgroup "$name"
  accounts_run deluser "$name"
}

user_unverified() {
  case $1 in
    missing_groups) set -- groups ;;
    *_state) set -- "${1%_state}" ;;
  esac
  fail verify-failed "The tools reported success when asked to $driver_intent, but the target does not show the wanted $1. Find out what else changes the account."
}
