#!/bin/sh
# Says whether a path exists. It fails if it may not look, since "no" would have a command run again.
. "${PT__installdir:?}/volley/tasks/lib/task.sh"

path=${PT_path?}
case $path in
  /*) ;;
  *) fail invalid-parameter "$path is not an absolute path on this target." ;;
esac

if [ -e "$path" ] || [ -L "$path" ]; then
  field exists true
  succeed "$path exists"
fi

folder=${path%/*}
until [ -z "$folder" ] || [ -e "$folder" ]; do folder=${folder%/*}; done
if [ -d "$folder" ] && [ ! -x "$folder" ]; then
  fail file-failed "The user may not look into $folder. Give the step a run_as that may."
fi
field exists false
succeed "$path does not exist"
