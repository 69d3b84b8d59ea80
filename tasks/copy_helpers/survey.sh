#!/bin/sh
# The first half of the step `copy`: prints what the destination holds, and changes nothing.
# docs/internals/copy.md describes the lines, which come before the task's result.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load copy_helpers/listing.sh file/request.sh

want_owner=${PT_owner-}
want_group=${PT_group-}

locate_destination
find_accounts
list_destination
hash_listed "$sent/files" || reading_failed

cat "$sent/listing" "$sent/hashes"
{
  say fingerprint "$fingerprint"
  [ -z "$want_uid" ] || say owner "$want_uid"
  [ -z "$want_gid" ] || say group "$want_gid"
  [ ! -s "$sent/leftovers" ] || say leftovers ''
  for vital_folder in "${HOME:-/}" "$PT__installdir"; do
    find_real_folder "$vital_folder"
    say vital "$real_folder/"
  done
} 3>&1
# The home of an account that cannot log in is often the very folder that is to be filled.
awk -F: '$6 ~ /^\// && $7 !~ /(nologin|false|sync|shutdown|halt)$/ { print "vital =" $6 }' /etc/passwd 2>/dev/null
succeed ''
