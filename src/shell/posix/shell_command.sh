# shellcheck shell=sh disable=SC2154
# Has the shell that the option `shell-command` names run the user's code. `_v_in_shell CODE` starts
# that shell. The begin marker is printed from inside it, after whatever its start-up files print.

# The shell takes one text, so each of the arguments is quoted for it.
_v_run_in_shell() {
  _v_code="printf \"\\036$_v_token begin\\n\"; printf \"\\036$_v_token begin\\n\" >&2;"
  for _v_rest do
    _v_code="$_v_code '"
    while [ "${_v_rest#*\'}" != "$_v_rest" ]; do
      _v_code="$_v_code${_v_rest%%\'*}'\\''"
      _v_rest=${_v_rest#*\'}
    done
    _v_code="$_v_code$_v_rest'"
  done
  _v_in_shell "$_v_code"
}
