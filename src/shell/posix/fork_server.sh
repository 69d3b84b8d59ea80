# shellcheck shell=sh disable=SC2154,SC2034,SC3013
# Starts one shell after another on its own streams. Each request is a line that starts with the
# token, so that a script which a shell has left unread is never taken for one.
# It follows workspace.sh, held_files.sh, and either login_server.sh or sudo_server.sh, which sets
# _v_umask and _v_is_login and defines `_v_can_fork`.
# Given: _v_token; and _v_library, the text of the functions that payloads use.

eval "$_v_library"
trap : HUP INT PIPE TERM
# Whether anything on the machine may have changed since the last shell was started.
_v_must_recheck=''

# How a payload is run that is `bare`, and so makes a session for the step itself. Some builds of bash
# read ~/.bashrc only if their input is a socket, which a command's is not. Only dash is known to run
# a file that it is sourcing before that file has ended.
_v_bare_way=subshell
{ [ /proc/self/exe -ef /bin/dash ] && [ -p /proc/self/fd/0 ] && [ -r /proc/self/fd/0 ]; } || _v_bare_way=plain
[ -z "$_v_is_login" ] || [ -p /proc/self/fd/0 ] || _v_bare_way=login

# Starts a shell that reads its script from the input. A subshell leaves `setsid` to its payload.
_v_run_shell() {
  [ "$1" != bare ] || set -- "$_v_bare_way"
  case $1 in
    elevated) setsid "$SHELL" -c 'exec sh' </proc/self/fd/0 >/proc/self/fd/1 2>/proc/self/fd/2 7>&- 8>&- ;;
    login) setsid "$SHELL" -c 'exec sh' 7>&- 8>&- ;;
    plain) setsid sh 7>&- 8>&- ;;
    subshell)
      (
        for _v_file in /proc/self/task/*; do _v_subshell=${_v_file##*/}; done
        # shellcheck disable=SC1091
        . /proc/self/fd/0
      ) 7>&- 8>&-
      ;;
  esac
}

# Fails unless the shell exits with 0, since processes of any other may still write to the streams.
_v_fork() {
  if ! _v_can_fork "$1"; then
    _v_mark_both stale
    return 1
  fi
  _v_prepare_workspace "$1"
  _v_prepare_files
  _v_mark_both ready
  _v_run_shell "$1"
  set -- $?
  unset _v_offer _v_files _v_functions
  _v_must_recheck=''
  _v_mark_both end "$1"
  [ "$1" = 0 ] && _v_note_released
}

while IFS= read -r _v_line; do
  case $_v_line in "$_v_token "*) _v_line=${_v_line#* } ;; *) continue ;; esac
  _v_value=${_v_line#* }
  case ${_v_line%% *} in
    recheck) _v_must_recheck=yes ;;
    functions) export _v_functions="$_v_library" ;;
    # `dd` leaves what follows the code.
    define) command eval "$(dd bs="$_v_value" count=1 iflag=fullblock 2>/dev/null)" ;;
    files) _v_wanted_set=$_v_value ;;
    workspace) _v_wanted=$_v_value ;;
    fork) _v_fork "$_v_value" || break ;;
  esac
done
_v_leave_workspace
exit 0
