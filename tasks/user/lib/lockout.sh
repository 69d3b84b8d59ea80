# Refuses the changes to the login's own account after which the next login, or its sudo, could fail.

# lockout_refuse DOING [ADVICE]
lockout_refuse() {
  fail lockout-refused "This run is logged in as $name, and $1 could lock it out. ${2:-Log in as another user to do that}."
}

lockout_guard_account() {
  [ "$final_uid" = "$uid" ] || lockout_refuse "changing the uid"
  [ "$final_home" = "$home" ] || lockout_refuse "changing the home"
  if [ "$final_shell" != "$shell" ]; then
    case ${final_shell##*/} in
      sh | ash | bash | dash | ksh | mksh | zsh | csh | tcsh | fish) ;;
      *) lockout_refuse "the shell $final_shell" ;;
    esac
  fi
  if [ "$final_gid" != "$gid" ]; then
    case "$NEWLINE$want_groups$NEWLINE" in
      *"$NEWLINE$group$NEWLINE"*) ;;
      *) lockout_refuse "leaving the group $group" "Add $group to groups, or log in as another user" ;;
    esac
  fi
  # Root needs no password once a key has let it in. Another user may need one for sudo.
  if [ "$want_password:$password_state" = '*:wrong' ]; then
    if [ "$uid" != 0 ] || ! login_find_keys || [ -z "$login_key_hashes" ]; then lockout_refuse "taking its password away"; fi
  fi
}

lockout_guard_keys() {
  lockout_keys=$(printf '%s\n' "$keys_changes" | sed -n 's/^! //p')
  [ -n "$lockout_keys" ] || return 0
  login_find_keys || lockout_refuse "sshd's log does not tell with which key, so removing or limiting any" \
    "Run as root, log in as another user, or set ExposeAuthInfo in sshd_config"
  for lockout_key in $lockout_keys; do
    case "$login_key_hashes " in
      *" $(login_hash_key "$lockout_key") "*)
        lockout_refuse "removing or limiting its key, which ends in ${lockout_key#"${lockout_key%????????????}"}," \
          "Keep that key in keys, or first log in with another"
        ;;
    esac
  done
}
