#!/bin/sh
# The task `repository`: gives the package manager a signed repository, or takes it away.

# No command is to inherit these, as each may hold a login.
want_url=${PT_url-}
want_key=${PT_key-}
unset PT_url PT_key

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load repository/ensure.sh

name=${PT_name?}
want_ensure=${PT_ensure?}
want_fingerprints=${PT_fingerprint-}
want_suite=${PT_suite-}
want_components=${PT_components-}
want_lock_timeout=${PT_lock_timeout?}

repository_ensure
succeed "$outcome"
