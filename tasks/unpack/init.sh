#!/bin/sh
# The task `unpack`: makes a folder from an archive.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load unpack/ensure.sh

path=${PT_destination?}
want_source=${PT_source?}
want_sha256=${PT_sha256-}
want_strip=${PT_strip?}
want_owner=${PT_owner-}
want_group=${PT_group-}
may_change=${PT_may_change-}
may_replace=${PT_replace?}
# A URL may hold a password, and no command is to inherit it.
unset PT_source

unpack_ensure
succeed "$outcome"
