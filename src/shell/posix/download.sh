# shellcheck shell=sh disable=SC2154,SC2016
# Prints the file or folder _v_path as entries between markers. Paths are relative to it.

# This is text rather than a function, since `find` needs it too. Its arguments are the token, then
# the paths.
_v_send='
  token=$1
  shift
  mark() { printf "\036%s %s\n" "$token" "$*"; }
  for path do
    mark entry
    [ "$path" = "$_v_single" ] || printf %s "$path"
    if [ -d "$path" ]; then
      listed=$(ls -ldL "$path") && mark folder && printf %s "${listed%% *}" || exit
      mark done
    elif [ -f "$path" ]; then
      listed=$(ls -ldL "$path") && mark file "${listed%% *}" && cat "$path" || exit
      mark done
    else
      mark other
    fi
  done
'

_v_mark_both begin
if [ -d "$_v_path" ]; then
  cd "$_v_path" && find -L . -exec sh -c "$_v_send" sh "$_v_token" {} +
elif [ -f "$_v_path" ]; then
  _v_single=$_v_path sh -c "$_v_send" sh "$_v_token" "$_v_path"
else
  echo 'there is no such file or folder, or it may not be seen' >&2
  false
fi || _v_fault DOWNLOAD_ERROR
