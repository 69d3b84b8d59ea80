# shellcheck shell=sh disable=SC2154,SC2016
# Becomes the login shell, running _v_command as sshd would have. The begin mark is printed from
# inside it, after whatever its start-up files print.

_v_begin="printf \"\\036$_v_token begin\\n\"; printf \"\\036$_v_token begin\\n\" >&2"
# bash reads ~/.bashrc for sshd only when it believes itself the outermost shell.
unset SHLVL
SHELL=${SHELL:-sh}
case ${SHELL##*/} in
  sh | bash | dash | ash | ksh | mksh | zsh)
    _v_hide
    exec "$SHELL" -c "$_v_begin"'; _v_command=$1; shift; eval "$_v_command"' "${SHELL##*/}" "$_v_command"
    ;;
  # After a syntax error fish goes on to its next -c, and without one may exit with 0.
  fish)
    _v_after='set -l code $status; set -q _v_parsed; or exit 127; exit $code'
    exec "$SHELL" -c "set -g _v_parsed; sh -c '$_v_begin'; $_v_command" -c "$_v_after"
    ;;
  csh | tcsh) exec "$SHELL" -c "sh -c '$_v_begin'; ${_v_for_csh:-$_v_command}" ;;
  *) exec "$SHELL" -c "sh -c '$_v_begin'; $_v_command" ;;
esac
