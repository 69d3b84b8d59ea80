# Asks sshd whether it would take the account's keys, so that the task does not report keys that
# let nobody in, or as the only ones while others do.

SSHD_SECONDS=20

sshd_settings=''

# Where sshd cannot be asked, as by another user than root, its defaults are assumed.
sshd_read_settings() {
  [ -z "$sshd_settings" ] || return 0
  if [ "$own_uid" = 0 ] && have sshd; then
    login_find
    sshd_client=${login_client:-127.0.0.1}
    sshd_settings=$(within "$SSHD_SECONDS" "$(command -v sshd)" -T \
      -C "user=$name,host=${sshd_client%% *},addr=${sshd_client%% *}" 2>/dev/null |
      grep -iE '^(authorizedkeysfile|strictmodes|usepam|(allow|deny)(users|groups)) ')
  fi
  sshd_settings=${sshd_settings:-authorizedkeysfile .ssh/authorized_keys .ssh/authorized_keys2}
}

# sshd_setting NAME: prints its values.
sshd_setting() {
  printf '%s\n' "$sshd_settings" | awk -v name="$1" 'tolower($1) == name { $1 = ""; print substr($0, 2) }'
}

sshd_check_account() {
  sshd_read_settings
  sshd_check_files
  [ -s "$keys_wanted" ] || return 0
  sshd_check_home
  if [ "$(sshd_setting usepam)" = no ] && [ -z "$want_password" ] && "$password_is_locked"; then
    warn "sshd will not let $name in, as the account is locked; give a password, or an asterisk for none."
  fi
  sshd_check_lists users "$name"
  # shellcheck disable=SC2046,SC2086
  sshd_check_lists groups "$final_group" $want_groups $(id -Gn "$name" 2>/dev/null)
}

sshd_check_files() {
  sshd_reads_ours=false
  for sshd_pattern in $(sshd_setting authorizedkeysfile); do
    sshd_file=$(sshd_expand "$sshd_pattern")
    if [ "$sshd_file" = "$keys_file" ]; then
      sshd_reads_ours=true
    elif "$want_exclusive" && keys_run_worker other "$sshd_file" >"$scratch/other" &&
      keys_merge "$scratch/other.merged" <"$scratch/other" | grep -q '^!'; then
      detail_text path "$sshd_file"
      fail keys-elsewhere "sshd also takes keys for $name from $sshd_file, so these would not be the only ones. Remove that file first."
    fi
  done
  "$sshd_reads_ours" ||
    fail keys-elsewhere "sshd does not read $keys_file, as its AuthorizedKeysFile is '$(sshd_setting authorizedkeysfile)'. Put the keys there with the task file."
}

# sshd_expand PATTERN: prints the path that an entry of AuthorizedKeysFile stands for.
sshd_expand() {
  sshd_path=
  while case $1 in *%?*) ;; *) false ;; esac; do
    sshd_path=$sshd_path${1%%\%*}
    case ${1#*%} in
      h*) sshd_path=$sshd_path$final_home ;;
      u*) sshd_path=$sshd_path$name ;;
      U*) sshd_path=$sshd_path$final_uid ;;
      *) sshd_path=$sshd_path% ;;
    esac
    set -- "${1#*%?}"
  done
  case $sshd_path$1 in
    /*) printf '%s\n' "$sshd_path$1" ;;
    \~/*) printf '%s\n' "$final_home/${1#??}" ;;
    *) printf '%s\n' "$final_home/$sshd_path$1" ;;
  esac
}

# Debian's sshd lets the account's own group write to the home too.
sshd_check_home() {
  [ "$home_state" = folder ] && [ "$(sshd_setting strictmodes)" != no ] || return 0
  sshd_forbidden=022
  if [ -e /etc/debian_version ] && [ "$home_gid" = "$gid" ] && [ "$group" = "$name" ]; then sshd_forbidden=002; fi
  [ $((0$home_mode & sshd_forbidden)) = 0 ] ||
    keys_refuse "others may write to $final_home, which has the mode $home_mode, so sshd would ignore them"
  [ "$home_uid" = 0 ] || [ "$home_uid" = "$owner_uid" ] ||
    keys_refuse "$final_home belongs to the uid $home_uid, so sshd would ignore them"
}

# sshd_check_lists users|groups NAME...: these are the site's own rules, which a later step may change.
sshd_check_lists() {
  sshd_list=$1
  shift
  sshd_allowed=$(sshd_setting "allow$sshd_list")
  if sshd_matches "$(sshd_setting "deny$sshd_list")" "$@" ||
    { [ -n "$sshd_allowed" ] && ! sshd_matches "$sshd_allowed" "$@"; }; then
    warn "sshd's list of the $sshd_list that it allows or denies keeps $name out."
  fi
}

# sshd_matches PATTERNS NAME...
sshd_matches() {
  sshd_patterns=$1
  shift
  for sshd_pattern in $sshd_patterns; do
    for sshd_name; do
      # shellcheck disable=SC2254
      case $sshd_name in ${sshd_pattern%@*}) return 0 ;; esac
    done
  done
  return 1
}
