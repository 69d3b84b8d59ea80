# shellcheck shell=sh disable=SC2154,SC2016
# Has the shell that the option `shell-command` names run the user's code. `_v_in_shell CODE` starts
# that shell. The begin marker is printed from inside it, after whatever its start-up files print.

_v_exec_command() {
  _v_in_shell "printf \"\\036$_v_token begin\\n\"; printf \"\\036$_v_token begin\\n\" >&2; $1"
}

# The shell takes one text, so each argument is quoted for it.
_v_exec_program() {
  _v_command='exec'
  for _v_rest do
    _v_command="$_v_command '"
    while [ "${_v_rest#*\'}" != "$_v_rest" ]; do
      _v_command="$_v_command${_v_rest%%\'*}'\\''"
      _v_rest=${_v_rest#*\'}
    done
    _v_command="$_v_command$_v_rest'"
  done
  _v_exec_command "$_v_command"
}
