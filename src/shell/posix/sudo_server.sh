# shellcheck shell=sh disable=SC2154,SC2034,SC2086,SC3013
# For fork_server.sh: what a server that sudo has started needs to stand in for a new sudo. It
# watches the files that decide whether sudo lets the login in, and what a shell then gets.
# Given: _v_user; _v_home, the login's; and _v_token, for the answer to this code.

_v_is_login=''
_v_newline='
'
# Patterns for the files that are watched, one on each line; and for those of them that may name
# further files, and have not been searched yet.
_v_watched='' _v_unread=''

_v_watch() {
  for _v_file do
    case $_v_newline$_v_watched in *"$_v_newline$_v_file$_v_newline"*) continue ;; esac
    _v_watched=$_v_watched$_v_file$_v_newline _v_unread=$_v_unread$_v_file$_v_newline
  done
}

# Prints the paths that these files include, as a start-up file, sudoers or PAM spells that.
_v_print_included() {
  LC_ALL=C exec sed -nE -e '/(\.|source|include|includedir)[[:space:]]+[~/"$'\'']|env_?file *=/!d' \
    -e 's/["'\'']//g; s|\$[{]?HOME[}]?/|~/|g' \
    -e 's|^[@#]includedir[[:space:]]+([^[:space:]]+)|. \1/*|; s/^[@#]include[[:space:]]/. /' \
    -e 's/^[^#]*env_?file *=/. /' \
    -e 's,^([^#]*[[:space:];&|({])?(\.|source)[[:space:]]+(~?/[[:alnum:]_./+@*-]+).*,\3,p' "$@"
} </dev/null

_v_watch_included() {
  set --
  for _v_file in $_v_unread; do
    if [ -f "$_v_file" ] && [ -r "$_v_file" ]; then set -- "$@" "$_v_file"; fi
  done
  _v_unread=''
  [ $# -gt 0 ] || return
  set -f
  for _v_path in $(_v_print_included "$@"); do
    case $_v_path in
      # The completions in /usr/share are long, and set nothing that sudo passes on.
      /dev/* | /proc/* | /sys/* | /usr/share/*) ;;
      /*) _v_watch "$_v_path" ;;
      *) _v_watch "$_v_home${_v_path#?}" ;;
    esac
  done
  set +f
}

_v_choose_watched_files() {
  _v_watch /etc/passwd /etc/group /etc/shadow /etc/nsswitch.conf /etc/login.defs /etc/environment \
    /etc/default/locale /etc/locale.conf '/etc/security/*' '/etc/security/limits.d/*' '/etc/pam.d/*' \
    /etc/hostname /etc/sudo.conf /etc/sudoers.d /usr/bin/sudo /bin/sh \
    /etc/ssh/sshrc "$_v_home/.ssh/rc" "$_v_home/.ssh/environment"
  _v_unread=''
  _v_watch /etc/sudoers /etc/sudoers-rs '/etc/sudoers.d/*' /etc/pam.d/sudo \
    /etc/bash.bashrc /etc/bashrc '/etc/profile.d/*' /etc/zshenv /etc/zsh/zshenv /etc/csh.cshrc \
    /etc/fish/config.fish '/etc/fish/conf.d/*' "$_v_home/.bashrc" "$_v_home/.zshenv" "$_v_home/.cshrc" \
    "$_v_home/.tcshrc" "$_v_home/.config/fish/config.fish" "$_v_home/.config/fish/conf.d/*"
  for _v_depth in 1 2 3 4; do _v_watch_included || break; done
}

# No change to a file leaves its ctime alone, not even one that puts an older copy back. A directory
# service can change a user's groups without any file.
_v_print_settings() {
  [ "$_v_user" = root ] || id -G "$_v_user"
  IFS=$_v_newline
  LC_ALL=C TZ=UTC0 exec stat -L -c '%n %i %s %z' $_v_watched
}

_v_can_serve() {
  [ -n "${SUDO_UID-}" ] && [ /proc/self -ef /proc/$$ ] && command -v setsid >/dev/null || return
  { read -r _v_rest && read -r _v_key _v_umask; } </proc/$$/status && [ "$_v_key" = Umask: ] || return
  IFS=$_v_newline
  _v_choose_watched_files
  _v_first_settings=$(_v_print_settings)
  set -- $_v_watched
  unset IFS
  case $_v_first_settings in *'/etc/passwd '*) ;; *) return 1 ;; esac
  # Another step may have changed a file since sudo read it. A file in /proc is dated by when it was
  # first read, and sudo reads this one as it starts.
  [ -e "/proc/$PPID/stat" ] || return 0
  for _v_file do
    [ ! "$_v_file" -nt "/proc/$PPID/stat" ] || return
  done
} 2>/dev/null

_v_can_fork() {
  [ -z "$_v_must_recheck" ] || { command -v setsid >/dev/null && [ "$(_v_print_settings)" = "$_v_first_settings" ]; }
} 2>/dev/null

# A shell that cannot serve is still good for one step, and so saves a second sudo.
if ! _v_can_serve; then
  printf '\036%s stale\n\036%s ready\n' "$_v_token" "$_v_token"
  exec sh
fi
printf '\036%s ready\n' "$_v_token"
# The token of the requests comes apart from this code, which has been in the environment.
read -r _v_token || exit
