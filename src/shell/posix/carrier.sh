# shellcheck shell=sh disable=SC2154,SC3013
# Passes its input on to a pipe, which later shells of this login open through /proc and read their
# script from. It says `Running` with the id of the process that has the pipe as descriptor 3.
# Given: _v_token, and _v_intact unless a start-up file has taken the first line of the input.

[ -n "${_v_intact-}" ] && [ /proc/self -ef /proc/$$ ] && cd / || exit
exec 4<&0
true | {
  exec 3<>/proc/self/fd/0
  read -r _v_pid _v_rest </proc/self/stat
  printf '\036%s running %s\n' "$_v_token" "$_v_pid"
  exec cat <&4 >&3
}
