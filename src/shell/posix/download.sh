# shellcheck shell=sh disable=SC2154,SC2016
# Prints the file or folder _v_path as entries between markers. Paths are relative to it.
#
# No size is sent, so a file may grow or shrink while it is read. Nothing is written on the target.

# These three are text rather than functions, since `find` needs them. The arguments of the shell that
# runs them are the token, then the paths. That shell reports its own failure, since the `find` of
# BusyBox forgets those of all but its last batch.
_v_common='
  token=$1
  shift
  mark() { printf "\036%s %s\n" "$token" "$*"; }
  entry() { printf "\036%s entry\n%s\036%s %s\n" "$token" "$1" "$token" "$2"; }
  note_failure() { [ $? = 0 ] || mark fault DOWNLOAD_ERROR; }
  trap note_failure EXIT
  folder() { entry "$1" folder && printf %s "$2" && mark done; }
'

# This starts two programs for each file.
_v_send_each='
  for path do
    if [ -d "$path" ]; then
      listed=$(ls -ldL "$path") && folder "$path" "${listed%% *}" || exit
    elif [ -f "$path" ]; then
      listed=$(ls -ldL "$path") && entry "${path#"$_v_single"}" "file ${listed%% *}" && cat "$path" || exit
      mark done
    else
      entry "$path" other
    fi
  done
'

# This starts two programs for a group of 200. One `cat` prints all the files of a group, and before
# each its own environment, which is only a marker. What is given to `eval` names the arguments by
# their numbers, and holds no path.
_v_send_groups='
  cat=$(command -v cat)
  next=$(mark "next =" && echo .)
  next=${next%.}
  send_group() {
    modes=$(stat -L -c %A "$@") || exit
    number=0 files=
    for mode in $modes; do
      number=$((number + 1))
      eval "path=\${$number}"
      case $mode in
        d*) folder "$path" "$mode" ;;
        -*) entry "$path" "queued $mode" && files="$files /proc/self/environ \"\${$number}\"" ;;
        *) entry "$path" other ;;
      esac || exit
    done
    [ "$number" = $# ] || exit
    [ -z "$files" ] || { eval "env -i \"\$next\" \"\$cat\" $files" && mark done; } || exit
  }
  position=0 group=
  for name do
    position=$((position + 1))
    if [ -f "$name" ] || [ -d "$name" ]; then group="$group \"\${$position}\""; else entry "$name" other; fi
    if [ -n "$group" ] && { [ $((position % 200)) = 0 ] || [ "$position" = $# ]; }; then
      eval "send_group $group"
      group=
    fi
  done
'

_v_can_send_groups() {
  _v_sample=$(printf '\036a b=\nc')
  [ "$(stat -L -c %A . | cut -c 1)" = d ] &&
    [ "$(env -i "$_v_sample" "$(command -v cat)" /proc/self/environ | tr '\0' .)" = "$_v_sample." ]
} 2>/dev/null

_v_mark_both begin
if [ -d "$_v_path" ]; then
  cd "$_v_path" && {
    if _v_can_send_groups; then _v_send=$_v_send_groups; else _v_send=$_v_send_each; fi
    _v_single='' find -L . -exec sh -c "$_v_common$_v_send" sh "$_v_token" {} +
  }
elif [ -f "$_v_path" ]; then
  _v_single=$_v_path sh -c "$_v_common$_v_send_each" sh "$_v_token" "$_v_path"
else
  echo 'there is no such file or folder, or it may not be seen' >&2
  false
fi || _v_fault DOWNLOAD_ERROR
