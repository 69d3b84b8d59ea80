# shellcheck shell=sh disable=SC2154,SC2034,SC3013
# Gives up the workspace of a fork server that has been killed. It follows leave_workspace.sh. Its
# input has the name of each step's record as that step starts, and ends when the server does.

_v_workspace=$1 _v_cats=$2 _v_tees=$3 _v_links=$4 _v_released=$5 _v_janitor=''

while read -r _v_next; do
  _v_note_released
  _v_unreleased=$_v_next
done
_v_last=${_v_workspace%/*}/$_v_unreleased.record
# The last shell may be just about to start its step.
grep -qs '^workspace' "$_v_last" || sleep 1
# Until its runner has gone, the step may still need its files, or be released.
_v_runner=$(sed -n 's/^runner //p' "$_v_last")
while [ "/proc/$_v_runner/fd/7" -ef "$_v_last" ]; do sleep 1; done
if grep -qs '^vacated' "$_v_last"; then _v_note_released; fi
_v_leave_workspace
