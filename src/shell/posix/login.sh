# shellcheck shell=sh disable=SC2154,SC2016
# Becomes the login shell, running _v_command as sshd would have. The begin mark is printed from
# inside it, after whatever its start-up files print. A fork server's subshell has no session of its
# own, which a step needs if it is to be ended alone.

_v_begin="printf \"\\036$_v_token begin\\n\"; printf \"\\036$_v_token begin\\n\" >&2"
# bash reads ~/.bashrc for sshd only when it believes itself the outermost shell.
unset SHLVL
SHELL=${SHELL:-sh}
case ${SHELL##*/} in
  sh | bash | dash | ash | ksh | mksh | zsh)
    _v_hide
    exec ${_v_subshell:+setsid} "$SHELL" -c "$_v_begin"'; _v_command=$1; shift; eval "$_v_command"' "${SHELL##*/}" "$_v_command"
    ;;
  # After a syntax error fish goes on to its next -c, and without one may exit with 0.
  fish)
    _v_after='set -l code $status; set -q _v_parsed; or exit 127; exit $code'
    exec ${_v_subshell:+setsid} "$SHELL" -c "set -g _v_parsed; sh -c '$_v_begin'; $_v_command" -c "$_v_after"
    ;;
  csh | tcsh) exec ${_v_subshell:+setsid} "$SHELL" -c "sh -c '$_v_begin'; ${_v_for_csh:-$_v_command}" ;;
  *) exec ${_v_subshell:+setsid} "$SHELL" -c "sh -c '$_v_begin'; $_v_command" ;;
esac
