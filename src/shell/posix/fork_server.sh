# shellcheck shell=sh disable=SC2154,SC3013
# Starts one shell after another as the SSH server would, but on its own streams. Each request is a
# line that starts with the token, so that a script which a shell has left unread is never taken for
# one. It follows the runner's functions, workspace.sh, and the code that restores the variables.
# Given: _v_token; _v_home; and _v_sshd, the id of the parent of this shell's parent, the login shell.

{ read -r _v_key _v_name && read -r _v_key _v_umask; } <"/proc/$_v_sshd/status" || exit
case $_v_name in sshd | sshd-session | dropbear) ;; *) exit 1 ;; esac
[ "$_v_key" = Umask: ] && umask "$_v_umask" && [ /proc/self -ef /proc/$$ ] || exit
trap : HUP INT PIPE TERM

_v_mark_both() {
  printf '\036%s %s\n' "$_v_token" "$*"
  printf '\036%s %s\n' "$_v_token" "$*" >&2
}

# Sets _v_text to the text of /etc/environment, which PAM may read for each of root's sessions.
_v_read_pam_variables() {
  _v_text=
  [ -s /etc/environment ] || return 0
  while read -r _v_rest || [ -n "$_v_rest" ]; do _v_text="$_v_text $_v_rest"; done </etc/environment
} 2>/dev/null
_v_read_pam_variables
_v_first_text=$_v_text

# Fails if a new session would differ: sshd reads these files for each, and a step may have
# replaced the login shell.
_v_is_like_new_session() {
  _v_read_pam_variables
  [ "$_v_text" = "$_v_first_text" ] || return
  # A file in /proc is dated by when it was first read, which for this one was as the server started.
  [ ! /etc/security/pam_env.conf -nt "/proc/$PPID/environ" ] || return
  cd "$_v_home" && unset PWD OLDPWD && command -v setsid >/dev/null &&
    [ "/proc/$PPID/exe" -ef "$SHELL" ] &&
    [ ! -e .ssh/environment ] && [ ! -e .ssh/rc ] && [ ! -e /etc/ssh/sshrc ]
} 2>/dev/null

# How a payload is run that is `bare`, and so starts a login shell itself. Some builds of bash read
# ~/.bashrc only if their input is a socket, which a command's is not. Only dash is known to run a
# file that it is sourcing before that file has ended.
_v_bare_way=subshell
{ [ /proc/self/exe -ef /bin/dash ] && [ -r /proc/self/fd/0 ]; } || _v_bare_way=program
[ -p /proc/self/fd/0 ] || _v_bare_way=login

# Some versions of sudo leave their streams non-blocking. A shell that will become another user
# therefore needs descriptors of its own for the same pipes.
_v_can_reopen_streams() {
  [ -p /proc/self/fd/0 ] && [ -r /proc/self/fd/0 ] && [ -p /proc/self/fd/1 ] &&
    [ -w /proc/self/fd/1 ] && [ -p /proc/self/fd/2 ] && [ -w /proc/self/fd/2 ]
}

# Starts a shell that reads its script from the input. A subshell leaves `setsid` to its payload.
_v_run_shell() {
  if [ "$1" = elevated ]; then
    setsid "$SHELL" -c 'exec sh' </proc/self/fd/0 >/proc/self/fd/1 2>/proc/self/fd/2 7>&-
  elif [ "$1" != bare ] || [ "$_v_bare_way" = login ]; then
    setsid "$SHELL" -c 'exec sh' 7>&-
  elif [ "$_v_bare_way" = subshell ]; then
    (
      # shellcheck disable=SC2034
      for _v_file in /proc/self/task/*; do _v_subshell=${_v_file##*/}; done
      # shellcheck disable=SC1091
      . /proc/self/fd/0
    ) 7>&-
  else
    setsid sh 7>&-
  fi
}

# Fails unless the shell exits with 0, since processes of any other may still write to the streams.
_v_fork() {
  if ! _v_is_like_new_session || { [ "$1" = elevated ] && ! _v_can_reopen_streams; }; then
    _v_mark_both stale
    return 1
  fi
  _v_prepare_workspace "$1"
  _v_mark_both ready
  _v_run_shell "$1"
  set -- $?
  unset _v_offer
  _v_mark_both end "$1"
  [ "$1" = 0 ] && _v_note_released
}

while IFS= read -r _v_line; do
  case $_v_line in "$_v_token "*) _v_line=${_v_line#* } ;; *) continue ;; esac
  _v_value=${_v_line#* }
  case ${_v_line%% *} in
    workspace) _v_wanted=$_v_value ;;
    fork) _v_fork "$_v_value" || break ;;
  esac
done
_v_leave_workspace
exit 0
