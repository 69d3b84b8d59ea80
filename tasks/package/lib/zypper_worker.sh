#!/bin/sh
# zypper_worker.sh FILE NAMES COMMAND...: runs zypper's transaction, and then puts NAMES back in FILE, its
# list of automatically installed packages. zypper has no command for that.
set -f
file=$1 names=$2
shift 2
"$@"
status=$?
for name in $names; do
  grep -qxF -- "$name" "$file" || printf '%s\n' "$name" >>"$file" || status=1
done
exit "$status"
