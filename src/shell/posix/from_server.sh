# shellcheck shell=sh disable=SC2154
# Opens a payload that leaves out the functions which its fork server has. Given: _v_token.

# Says that nothing has run, and that the payload must be sent again with nothing left out.
_v_refuse() {
  printf '\036%s stale\n' "$_v_token"
  exit 0
}

[ -n "${_v_subshell-}" ] || { [ -n "${_v_functions-}" ] && eval "$_v_functions"; } || _v_refuse
unset _v_functions
