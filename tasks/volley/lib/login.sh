# Tells which account Volley has logged in to, and with which key, also from behind sudo.
#
# sudo drops the login's variables, so these are read from the processes above the task.

load volley/deadline.sh volley/checksum.sh

LOGIN_LOG_SECONDS=20

login_uid=''

# Sets login_uid, login_server_pids, and login_client to the client's address and port.
login_find() {
  [ -z "$login_uid" ] || return 0
  login_server_pids='' login_client=${SSH_CONNECTION-} login_auth_file=${SSH_USER_AUTH-} login_pid=$$
  login_steps=0
  while [ "$login_pid" -gt 1 ] && [ "$login_steps" -lt 100 ] && login_read_process 2>/dev/null; do
    login_steps=$((login_steps + 1))
    case $login_process_name in
      sshd*)
        # The nearest of OpenSSH's processes runs as the login.
        login_uid=${login_uid:-$login_process_uid}
        login_server_pids="$login_server_pids $login_pid"
        ;;
      dropbear) login_server_pids="$login_server_pids $login_pid" ;;
      *) [ -n "$login_client$login_server_pids" ] || login_read_environment 2>/dev/null ;;
    esac
    login_pid=$login_parent_pid
  done
  login_uid=${login_uid:-${SUDO_UID-}}
  [ -n "$login_uid" ] || [ -z "${DOAS_USER-}" ] || login_uid=$(id -u "$DOAS_USER" 2>/dev/null)
  login_uid=${login_uid:-${login_outer_uid:-$(id -u)}}
}

# It also keeps in login_outer_uid the outermost user other than root, who is the login behind su.
login_read_process() {
  login_process_name='' login_process_uid='' login_parent_pid=0
  [ -r "/proc/$login_pid/status" ] || return 1
  while read -r login_field login_value _; do
    case $login_field in
      Name:) login_process_name=$login_value ;;
      PPid:) login_parent_pid=$login_value ;;
      Uid:) login_process_uid=$login_value; break ;;
    esac
  done <"/proc/$login_pid/status"
  [ "${login_process_uid:-0}" = 0 ] || login_outer_uid=$login_process_uid
}

login_read_environment() {
  login_variables=$NEWLINE$(tr '\000' '\n' <"/proc/$login_pid/environ" | grep -E '^SSH_(CONNECTION|USER_AUTH)=')
  case $login_variables in
    *"${NEWLINE}SSH_CONNECTION="*)
      login_client=${login_variables#*SSH_CONNECTION=}
      login_client=${login_client%%"$NEWLINE"*}
      ;;
  esac
  case $login_variables in
    *"${NEWLINE}SSH_USER_AUTH="*)
      login_auth_file=${login_variables#*SSH_USER_AUTH=}
      login_auth_file=${login_auth_file%%"$NEWLINE"*}
      ;;
  esac
}

# login_is UID
login_is() {
  login_find
  [ "$1" = "$login_uid" ]
}

# Sets login_key_hashes to the SHA-256 of each key that let this login in, which is none after a
# password or without SSH. Fails if that cannot be told.
login_find_keys() {
  login_find
  login_key_hashes=
  if [ -z "$login_client$login_server_pids" ]; then
    # A program such as run0 starts the task anew, away from the processes of the login.
    [ -z "${SUDO_UID-}" ] || [ -n "${login_outer_uid-}" ]
    return
  fi
  login_read_auth_file || login_read_log
}

# With ExposeAuthInfo, sshd lists each method in a file. A certificate there does not name the line
# of its authority, as the log does.
login_read_auth_file() {
  [ -f "$login_auth_file" ] && [ -r "$login_auth_file" ] && [ -s "$login_auth_file" ] || return 1
  ! grep -q '^publickey [^ ]*-cert-' "$login_auth_file" || return 1
  for login_key in $(head -c 65536 "$login_auth_file" | awk '$1 == "publickey" { print $3 }'); do
    login_key_hashes="$login_key_hashes $(login_hash_key "$login_key")"
  done
}

login_read_log() {
  [ -n "$login_server_pids" ] && [ -n "$login_client" ] || return 1
  # The log names only the last of several methods.
  if grep -rqsiE '^[[:space:]]*AuthenticationMethods.*,' /etc/ssh/sshd_config /etc/ssh/sshd_config.d; then return 1; fi
  login_record=$(login_print_journal | login_keep_acceptance)
  [ -n "$login_record" ] || login_record=$(login_print_syslog | login_keep_acceptance)
  for login_word in $login_record; do
    case $login_word in
      SHA256:*)
        login_key_hashes="$login_key_hashes $(printf '%s=' "${login_word#*:}" | base64 -d | od -An -v -tx1 | tr -d ' \n')"
        ;;
    esac
  done
  case $login_key_hashes:$login_record in
    ' '[0-9a-f]*) ;;
    : | *[Pp]ub*key*) return 1 ;;
  esac
}

login_print_journal() {
  have journalctl || return 0
  set --
  for login_pid in $login_server_pids; do set -- "$@" "_PID=$login_pid"; done
  within "$LOGIN_LOG_SECONDS" journalctl --quiet --no-pager --boot --output=cat _UID=0 "$@" 2>/dev/null
}

login_print_syslog() {
  set --
  for login_pid in $login_server_pids; do set -- "$@" -e "[$login_pid]: "; done
  {
    for login_log in /var/log/auth.log /var/log/secure /var/log/messages; do tail -c 8388608 "$login_log"; done
    if have logread; then within "$LOGIN_LOG_SECONDS" logread; fi
  } 2>/dev/null | grep -F "$@"
}

# Keeps the lines in which OpenSSH or Dropbear lets this very client in.
login_keep_acceptance() {
  # shellcheck disable=SC2086
  set -- $login_client
  awk -v openssh=" from $1 port ${2-} " -v dropbear=" from $1:${2-} " '
    /(^|: )Accepted / && index($0, openssh) || / auth succeeded / && index($0 " ", dropbear)'
}

# login_hash_key BASE64: prints the SHA-256 of a public key.
login_hash_key() {
  login_hash=$(printf '%s' "$1" | base64 -d 2>/dev/null | hash_input)
  printf '%s\n' "${login_hash%% *}"
}
