#!/bin/sh
# zypper_worker.sh FILE NAME COMMAND...: runs zypper's transaction, and then puts NAME back in FILE, its
# list of automatically installed packages. zypper has no command for that.
file=$1 name=$2
shift 2
"$@"
status=$?
grep -qxF -- "$name" "$file" || printf '%s\n' "$name" >>"$file" || status=1
exit "$status"
