#!/bin/sh
# The task `package::marks`: names files that every installation of a package writes anew.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load package/ensure.sh

want_action=status want_name=${PT_name-}
want_version='' want_provider='' want_options='' want_source='' want_sha256='' want_stopped=''
want_free_mb=0 want_lock_timeout=0 allow_downgrade=false allow_removals=false

# dpkg keeps a list for each package. rpm keeps nothing apart, so one of the package's own files
# has to do: the last under /usr or /opt with no flag, such as for configuration or documents.
candidates() {
  if [ "$manager" = apt ]; then
    printf '/var/lib/dpkg/info/%s.list\n' "$name_base" "$name_base:${own_copies%%/*}"
  else
    rpm -q --queryformat '[%{FILEFLAGS} %{FILENAMES}\n]' -- "$want_name" | sed -n 's,^0 \(/\(usr\|opt\)/\),\1,p' | tail -n 200
  fi
}

# shellcheck disable=SC2317
consider() { if [ -f "$1" ] && [ ! -L "$1" ]; then mark=$1; fi; }

report_state() { field_text version "$version"; }

request_check
read_os
choose_manager
mark=
if [ -n "$manager" ]; then look; fi
if [ -n "$version" ]; then each_line "$(candidates)" consider; fi
json_words ${mark:+"$mark"}
field paths "$json"
succeed "${mark:-no file} tells when $want_name was installed"
