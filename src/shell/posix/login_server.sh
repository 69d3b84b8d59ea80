# shellcheck shell=sh disable=SC2154,SC2034,SC3013
# For fork_server.sh: what a server of the login's needs to start shells as the SSH server would. It
# follows the code that restores the variables.
# Given: _v_home; and _v_sshd, the id of the parent of this shell's parent, the login shell.

{ read -r _v_key _v_name && read -r _v_key _v_umask; } <"/proc/$_v_sshd/status" || exit
case $_v_name in sshd | sshd-session | dropbear) ;; *) exit 1 ;; esac
[ "$_v_key" = Umask: ] && umask "$_v_umask" && [ /proc/self -ef /proc/$$ ] || exit
_v_is_login=yes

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

# Some versions of sudo leave their streams non-blocking. A shell that will become another user
# therefore needs descriptors of its own for the same pipes.
_v_can_reopen_streams() {
  [ -p /proc/self/fd/0 ] && [ -r /proc/self/fd/0 ] && [ -p /proc/self/fd/1 ] &&
    [ -w /proc/self/fd/1 ] && [ -p /proc/self/fd/2 ] && [ -w /proc/self/fd/2 ]
}

# Argument: the kind of shell.
_v_can_fork() { _v_is_like_new_session && { [ "$1" != elevated ] || _v_can_reopen_streams; }; }
