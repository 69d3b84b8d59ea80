# shellcheck shell=sh disable=SC2154,SC2016
# Has the login shell run _v_command as sshd would have. The begin marker is printed from inside it,
# after whatever its start-up files print. Descriptor 7 is the record of a step whose outcome is
# kept, which the command must not hold.

_v_begin="printf \"\\036$_v_token begin\\n\"; printf \"\\036$_v_token begin\\n\" >&2"
# bash reads ~/.bashrc for sshd only when it believes itself the outermost shell.
unset SHLVL
SHELL=${SHELL:-sh}

_v_is_like_sh() {
  case ${SHELL##*/} in sh | bash | dash | ash | ksh | ksh93 | mksh | oksh | yash | zsh) ;; *) false ;; esac
}

# Only in these shells' languages is it known how to take a command out of the environment.
_v_can_hide() {
  case ${SHELL##*/} in fish | csh | bsd-csh | tcsh) ;; *) _v_is_like_sh ;; esac
}

# The arguments go in front of the login shell's own.
_v_start_login_shell() {
  if _v_is_like_sh; then
    _v_hide
    _v_inner='; exec 7>&-; _v_command=$1; shift; eval "$_v_command"'
    "$@" "$SHELL" -c "$_v_begin$_v_inner" "${SHELL##*/}" "$_v_command"
    return
  fi
  case ${SHELL##*/} in
    # After a syntax error fish goes on to its next -c, and without one may exit with 0.
    fish)
      # In the C locale, fish garbles all but ASCII in the variables that it inherits.
      [ -z "$_v_is_secret" ] || _v_command=$_v_percent_encoded
      _v_decode='string unescape --style=url -- $_v_hidden | read -gz _v_command'
      _v_hide_behind "$_v_decode"'; set -e _v_hidden; eval " $_v_command"'
      _v_after='set -l code $status; set -q _v_parsed; or exit 127; exit $code'
      "$@" "$SHELL" -c "set -g _v_parsed; sh -c '$_v_begin'; $_v_command" -c "$_v_after"
      ;;
    csh | bsd-csh | tcsh)
      _v_command=${_v_for_csh:-$_v_command}
      _v_hide_behind 'set _v_command = $_v_hidden:q; unsetenv _v_hidden; eval $_v_command:q'
      "$@" "$SHELL" -c "sh -c '$_v_begin'; $_v_command"
      ;;
    *) "$@" "$SHELL" -c "sh -c '$_v_begin'; $_v_command" ;;
  esac
}

# A fork server's subshell has no session of its own, which a step needs if it is to be ended alone.
# It starts a program for much less than a further subshell costs, but would keep what is hidden.
_v_run_command() {
  [ -z "$_v_is_secret" ] || _v_can_hide || _v_fault SHELL_ERROR
  if [ -n "${_v_subshell-}" ] && [ -z "$_v_is_secret" ] && _v_is_like_sh; then
    _v_start_login_shell setsid
  else
    (_v_start_login_shell exec ${_v_subshell:+setsid}) 7>&-
  fi
}
